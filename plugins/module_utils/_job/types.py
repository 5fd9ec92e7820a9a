"""The job, the site, and what the store holds of a run. All are plain dicts, since they travel and rest as JSON.

The keys are those of the store's format 1. A tuple stands for a JSON list of fixed length.
"""

from __future__ import annotations

from typing import Dict, List, Literal, Union

from .typed import NotRequired, TypedDict

State = Literal["pending", "running", "succeeded", "failed", "cancelled", "unknown"]
Reason = Literal["error", "timeout", "oom", "dependency", "lost"]
Params = Dict[str, str]
Metrics = Dict[str, Union[float, None]]  # None stands for NaN and infinity too.
MatrixField = Union[Dict[str, List[str]], List[Params]]


# The blocks of back ends and programs


class YarnBlock(TypedDict, total=False):
    resource_managers: list[str]
    webhdfs: list[str]
    user: str
    auth: Literal["simple", "kerberos"]
    queue: str
    staging: str
    priority: int
    node_label: str
    archives: list[str]
    files: list[str]


class PaddleCloudBlock(TypedDict, total=False):
    client: str
    dialect: Literal["new", "old"]
    cluster_type: Literal["mpi", "k8s", "slurm"]
    cluster: str
    group: str
    version: str
    image: str
    priority: str
    gpu_type: str
    ps_nodes: int
    ps_cpus: int
    ps_memory: str
    config: dict[str, str]
    ak: str
    sk: str
    extra_args: list[str]
    job_conf: str
    backend_yaml: str


class PaddleCloudJob(TypedDict):
    """A job as the controller has fitted it to a PaddleCloud target."""

    settings: PaddleCloudBlock  # The block over its defaults, without `config`.
    name: str  # The stem of its name in the service.
    job_conf: str  # The text.
    warnings: list[str]


class PaddleRecFile(TypedDict):
    """What a backend.yaml says beyond the job's fields."""

    name: str | None
    defaults: PaddleCloudBlock
    warnings: list[str]


class Packaged(TypedDict):
    """What PaddleRec's package stage has chosen to run and to upload."""

    command: str
    files: list[str]


class SingaBlock(TypedDict, total=False):
    home: str
    exec: str
    pass_host: bool
    conf: str
    args: list[str]
    hostfile: str


class SingaFiles(TypedDict):
    """What SINGA's job conf and host file say, so that a retry needs neither."""

    processes: int
    workspace: str
    workers_per_group: NotRequired[int]  # Each saves a part of a checkpoint.
    hosts: NotRequired[list[str]]


class SingaProcess(TypedDict):
    host: str
    address: str
    pid: int


class SingaJob(TypedDict):
    job_id: int
    job_info: str | None  # The folder.
    processes: list[SingaProcess]


class DmlBlock(TypedDict, total=False):
    script: str
    args: dict[str, str] | list[str]
    options: list[str]
    filesystem: str
    config: str
    home: str


class SlurmBlock(TypedDict, total=False):
    """Every other key is a long option of sbatch."""

    script: str
    args: list[str]


class ScriptPlace(TypedDict, total=False):
    """Where a batch script lies: in a folder of the snapshot, or else in one on the controller."""

    shipped_in: str
    folder: str


# The job


class Resources(TypedDict, total=False):
    cpus: int
    gpus: int
    memory: str  # A size as it was typed, or "auto".


class Checkpoint(TypedDict):
    before: str
    signal: NotRequired[str]


class Retry(TypedDict, total=False):
    timeout: int
    lost: int
    oom: int
    error: int


class Hooks(TypedDict, total=False):
    package: str
    before_submit: str
    after_submit: str
    on_end: str


class Benchmark(TypedDict):
    runs: int
    warmup: int
    clean: NotRequired[str]
    check: NotRequired[str]


class MetricsField(TypedDict):
    file: str
    best: NotRequired[str]


class Project(TypedDict):
    name: str  # What a `project:` line has to say to mean it.
    folder: str | None  # Within its repository, if that is how it is known.
    remote: str | None  # The base name alone, since a URL may hold a token.
    root_commit: str | None


class Source(TypedDict):
    """The git checkout that a job was submitted from."""

    commit: str
    branch: str | None  # None for a detached HEAD.
    dirty: bool


class Predecessor(TypedDict):
    """The run that a name in `after` meant at the submit."""

    key: str | None
    run_number: int
    target: str | None
    state: State  # At that moment.
    is_here: bool  # In this store. One that is elsewhere had ended by then.
    place: NotRequired[str]  # Only if it is filed under another name of this host.


class Shipped(TypedDict):
    links: dict[str, str]  # Where each link in the snapshot leads.
    former_digest: NotRequired[str]  # What release 0.1.0 would have called the snapshot, if that differs.


class Amendment(TypedDict, total=False):
    """The fields that can be changed while a run is active."""

    time: str
    checkpoint: Checkpoint
    retry: Retry


class _OptionalFields(Amendment, total=False):
    project: str
    target: str | list[str]
    run: str | list[str]
    setup: str
    workdir: str
    include: list[str]
    packages: str | list[str]
    python: str
    image: str
    mounts: list[str]
    chdir: str
    env: dict[str, str]
    secrets: list[str]
    pin: dict[str, str]
    resume_from: int
    nodes: int | Literal["all"]
    procs: int
    framework: str
    resources: Resources
    after: list[str]
    matrix: MatrixField
    parallel: int
    outputs: list[str]
    metrics: str | MetricsField
    hooks: Hooks
    benchmark: Benchmark
    slurm: SlurmBlock
    yarn: YarnBlock
    paddlecloud: PaddleCloudBlock
    singa: SingaBlock
    dml: DmlBlock


class Attachment(TypedDict):
    """Of a sweep whose points are calls of Python functions. The file itself lies in the run's folder."""

    python: str  # The path of the one that has made the calls.
    identity: str  # A digest of the job without its calls, as the controller has it.


class Derived(TypedDict, total=False):
    """What jobyard works out about a job and keeps with it."""

    _project: Project
    _source: Source
    _after: dict[str, Predecessor]
    _files: dict[str, str]  # The text of each file that a block names, by field, such as slurm.script.
    _shipped: Shipped
    _packages: str  # A digest of what `packages` holds or names.
    _packages_variables: list[str]  # Those that it writes as ${NAME}.
    _supplied: dict[str, object]  # The settings that the inventory has given, such as resources.cpus.
    _hidden: list[str]  # The names of the secrets that hold a block's credentials.
    _script: ScriptPlace
    _singa: SingaFiles
    _paddlecloud: PaddleCloudJob
    _paddlerec: PaddleRecFile
    _packaged: Packaged
    _attachment: Attachment


class Spec(_OptionalFields, Derived):
    """A job that has been checked. fields.py says what each field means."""

    name: str
    resume: bool
    if_active: Literal["attach", "queue", "replace"]


# The site


class Timeouts(TypedDict):
    """In seconds."""

    allocate: int
    arrive: int
    login: int
    on_end: int
    silence: int
    stop: int


class SiteLimits(TypedDict, total=False):
    gpus_per_node: int
    cpus_per_node: int
    cpus_per_gpu: int


class ContainerSettings(TypedDict, total=False):
    runtime: str
    mounts: list[str]
    unpack: bool
    args: list[str]


class LoginSettings(TypedDict):
    outranked_by: list[str]  # The names that the task's `environment:` sets.
    has_become: bool


class Site(TypedDict):
    """A host's inventory variables, each without its `jobyard_`."""

    backend: str
    home: NotRequired[str]
    data: NotRequired[str]
    python: NotRequired[str]
    setup: NotRequired[str]
    login_shell: bool
    env: dict[str, str]
    gpus: NotRequired[list[int]]
    limits: SiteLimits
    timeouts: Timeouts
    container: NotRequired[ContainerSettings]
    slurm: dict[str, str | bool]
    yarn: YarnBlock
    paddlecloud: PaddleCloudBlock
    singa: SingaBlock
    dml: DmlBlock
    # No variable of the inventory gives these.
    login: NotRequired[LoginSettings]  # Only where the login shell is to be asked.
    scheduler_variables: NotRequired[dict[str, str]]  # Those of the login that lead to the batch scheduler.
    slurm_settings: NotRequired[list[str]]  # The names of the user's own SLURM_* variables.


# A run's intent


class Process(TypedDict):
    """A process, known by more than its pid, which the kernel reuses."""

    machine: str
    boot_id: str
    pid_namespace: str
    pid: int
    start_time: int | None  # None if it had already gone.


class Gang(TypedDict, total=False):
    """The plain hosts that have a supervisor, the leader first. Empty under a scheduler."""

    hosts: list[str]
    addresses: list[str]
    node: int  # This host's place among them.
    # On a follower:
    leader_port: int
    leader_listens_on: str | None
    # Where processes are assigned round robin:
    left_out: dict[str, str]  # The hosts that only the run which this one resumes had, each with that run's key.
    procs: list[int]  # For each host. The leader's may be 0, and then it is no node of the job.
    dealt: list[str]  # The host of each process.
    host_lines: list[str]  # Each process's line in SINGA's job.hosts.


# What an environment has resolved to, such as versions or a digest. Its keys are the environment's own.
Resolved = Dict[str, object]


class Prepared(TypedDict):
    """An environment that is ready on this host."""

    path: str  # Of what the run needs, which a removal therefore spares.
    resolved: Resolved


class Gpu(TypedDict):
    index: int  # nvidia-smi's.
    model: str
    uuid: str
    cuda_name: str  # What stands for it in CUDA_VISIBLE_DEVICES.


class GpuPool(TypedDict):
    """The GPUs that a run may be given on a plain host."""

    gpus: list[Gpu]
    nvidia_smi: str  # Its path.
    variables: dict[str, str]  # What that needs of the job's.
    inherited: str | None  # The CUDA_VISIBLE_DEVICES that the job would have had.
    arrival: int  # In nanoseconds by the leader's clock, so that the hosts of two gangs agree on their order.
    is_queued: bool  # Whether the run may have to wait for other runs, before it gets in line.


class MemoryPlan(TypedDict):
    sizes: list[int]  # In MiB: the first attempt's, and the one after each `oom`.
    why: str


class SweepPlan(TypedDict, total=False):
    tasks: list[int]  # The points, or the tasks of a script's array, that this run has to run.
    carried: list[tuple[int, int, int]]  # For each earlier success: the point, its run, and its index there.
    inherits_from: list[int]  # The active runs that may yet finish a point.
    homes: list[tuple[int, list[str]]]  # The hosts on which a point last ran.
    kin: str  # The fingerprint without the points.


class _NodesAndWords(TypedDict):
    nodes: int
    words: list[str]  # Options, or the lines of a submit file.


class SchedulerRequest(_NodesAndWords, total=False):
    """A job in a batch scheduler's words."""

    tasks: list[int]  # Of a script's own array.
    folder: str  # Where it asks to start, from the folder of its submit.
    log_folders: list[str]  # From there.
    variables: list[str]  # The names of those that it has the scheduler set.
    notes: dict[str, str]  # What its nodes need to know, and may be unable to ask the scheduler.


class _Additions(SweepPlan, total=False):
    working_folder: str | None  # Where the job starts, if the back end or the program decides that.
    unavailable: str  # Why the scheduler could not be asked for the plan.
    is_scratch: bool  # JOB_DIR ends with its container.
    is_job_dir_open: bool  # To all, since the job runs under another account.
    yarn: YarnBlock  # The block over its defaults.
    gpu_pool: GpuPool  # Each member has its own.
    # Under a batch scheduler:
    scheduler_request: SchedulerRequest
    array_size: int
    first_slot: int  # Where the scheduler's arrays do not begin at 0.
    task_variable: str  # The one that numbers the tasks of a script's array.
    # On Slurm:
    script_folder: str | None
    translated_options: dict[str, str | bool]  # What sbatch makes of the script's #PBS and #BSUB lines.
    signals_whole_steps: bool
    with_grace_time: dict[str, list[str]]


class IntentChanges(_Additions, total=False):
    """What a back end adds to an intent, or changes in it."""

    nodes: int
    job_dir: str
    python: str
    site: Site


class SharedIntent(_Additions):
    """What all the members of a gang have alike."""

    name: str
    key: str  # The run's random id.
    target: str
    backend: str
    spec: Spec
    snapshot: str | None  # Its digest.
    fingerprint: str
    nodes: int
    gang: Gang
    dir: str  # JOB_DIR, under the data root.
    pins: dict[str, str]
    submitted_at: str
    launch: str | None  # Identifies the command: in a resent request, and along its fall-back order.
    is_retry: bool
    memory: NotRequired[MemoryPlan]  # With `memory: auto`.
    params: NotRequired[Params]  # Only in a point's view of the intent, which is not stored.
    # The runs of release 0.1.0 lack these.
    environment: NotRequired[dict[str, str]]  # A digest of each variable of the task's `environment:`.
    is_unsettled: NotRequired[bool]  # `pin` and `chdir` are resolved only once its predecessors have ended.
    is_again: NotRequired[bool]  # Whether it was started as one more run.
    is_amendable: NotRequired[bool]
    environments: NotRequired[dict[str, Prepared]]  # By name. A member has its own, with the leader's resolution.


class Intent(SharedIntent):
    """All that is needed to carry out a run on this host, fixed before anything starts."""

    site: Site
    data_root: str
    job_dir: str
    python: str
    runtime: str  # The zipapp's path.
    submitter: Process
    aliased_ahead: NotRequired[list[tuple[str, int]]]  # The active runs under the host's other names: place, number.


# What a run leaves


class Receipt(TypedDict):
    """What a back end has started."""

    native_id: str
    process: NotRequired[Process]  # The supervisor, on a plain host.
    port: NotRequired[int]  # On which it awaits its gang, or 0.
    listens_on: NotRequired[str | None]
    cluster: NotRequired[str | None]  # Slurm's, unless it is the login node's own.
    by: NotRequired[str]  # For what the run itself has submitted: which of its jobs did so.


class Claim(TypedDict, total=False):
    """Who has the right to an attempt. An empty one was made for nobody, so that nothing can start."""

    receipt: Receipt
    # Under a batch scheduler:
    job_id: str
    raw_id: str  # An array's task has a number of its own too.
    restarts: int
    outputs: list[tuple[str, int]]  # The files in which Slurm may explain a kill, each with its size at the start.
    # On YARN:
    by: str
    master: str  # The container.


class Waiting(TypedDict):
    """Why a run is pending."""

    message: str


class Holder(TypedDict):
    """The process that waits on the target to submit a run."""

    process: Process


class Values(TypedDict):
    """A run's secrets, or its pins, by variable."""

    values: dict[str, str]


class Arrays(TypedDict):
    """A sweep that has gone out as several of a scheduler's arrays."""

    ids: list[str]
    receipt: Receipt  # The first's.


class Machine(TypedDict):
    cpu: str
    cpus: int
    memory_bytes: int
    system: str


class MachineGroup(Machine):
    hosts: list[str]


class Start(TypedDict, total=False):
    """The moment when an attempt's ranks start."""

    started_at: str
    hosts: list[str]
    machines: list[MachineGroup]  # Only the leader knows them.
    gpus: dict[str, list[int]]  # By host, those that jobyard has reserved.


class MemoryTimeline(TypedDict):
    step_s: float
    memory_bytes: list[int]  # The most in each step.


class Usage(TypedDict, total=False):
    """What a program has used. A figure that was not measured is None or missing."""

    wall_s: float | None
    cpu_s: float | None
    peak_memory_bytes: int | None
    memory_method: str | None
    peak_gpu_memory_bytes: int | None
    timeline: MemoryTimeline | None
    nodes: list[Usage]
    host: str  # In each of `nodes`.


class MetricsReading(TypedDict):
    """What has been found in a job's `metrics` file."""

    file: str  # As the job names it.
    values: Metrics
    message: str  # What is missing from them, and why.
    is_live: NotRequired[bool]  # The job was still running.
    is_unwritten: NotRequired[bool]  # By this attempt.


class Curves(TypedDict):
    """Each metric over the lines of a `metrics` file."""

    across: str  # The metric that counts the steps, or "line".
    lines: dict[str, list[tuple[float, float]]]


class SnapshotNote(TypedDict):
    """Which snapshot a JOB_DIR holds."""

    digest: str | None  # "incomplete" while it is being unpacked.
    files: list[str]
    contents: NotRequired[dict[str, str]]  # Each file's digest as it was shipped. Release 0.1.0 noted none.
    partial: NotRequired[dict[str, list[str]]]  # The digests that unfinished unpackings may have left.
    notices: NotRequired[list[str]]
    by: NotRequired[str]  # The key of the run that the notices are for.


class OutputFile(TypedDict):
    name: str
    size: int
    mtime_ns: int
    mode: int
    inode: int
    written_ns: int
    changed_ns: int  # Unlike the other time, this is right after `cp -p`, `tar -x` and `mv`.
    identity: str | None  # Two hosts give a file the same only if they share it.
    continued_from: int | None  # The unfinished run that wrote it, if this run did not.


class CheckpointFile(TypedDict):
    size: int
    modified: float
    digest: str


class Checkpoints(TypedDict):
    """What one node has to resume from."""

    folder: str
    files: dict[str, CheckpointFile]  # Those of its newest checkpoint, by name.
    shared_with: list[str]  # Those of the gang's `left_out` that had this very folder.


class Command(TypedDict):
    """What a program's preparation has chosen for a node's ranks to run."""

    argv: list[str]
    checkpoints: NotRequired[Checkpoints]


class Cause(TypedDict):
    """What a program's wrapper knows of a failure, and an exit code cannot carry."""

    message: str
    reason: NotRequired[Reason]


class FailureDetails(TypedDict, total=False):
    exit_code: int | None
    failed_rank: int | None
    failed_host: str
    log_tail: list[str]
    was_requeued: bool  # The scheduler starts the next attempt by itself.


class OutcomeDetails(FailureDetails, total=False):
    reason: Reason | None
    usage: Usage | None
    ended_at: str
    forced: bool  # By `cancel --force`.
    withdrawn: bool  # It never started, and is left out of the history.
    passed_on: bool  # Its submit has gone on to the next target.
    is_free: bool  # It does not count against `retry`.
    was_signalled: bool  # A scheduler's signal has reached the program.
    is_owed: bool  # Of a pending point: it has yet to be sent again.
    expected_start: str | None  # Of a pending run, by its scheduler's estimate.
    # A point's outcome also tells of its last attempt.
    attempt: int
    started_at: str
    hosts: list[str]
    metrics: MetricsReading
    gpus: dict[str, list[int]]
    ran_as: tuple[int, int]  # The run that it has inherited its success from, and its index there.


class Outcome(OutcomeDetails):
    """How an attempt, a point or a run has ended."""

    state: State
    message: str


# An outcome, or the state and message of a run that has none yet.
Status = Outcome


class StoredSample(Outcome):
    """One run of a benchmark's program."""

    point: int
    is_warmup: bool


# The record, as docs/reference/record.md describes it


class Sample(Usage):
    state: State
    reason: Reason | None
    exit_code: int | None
    message: str


class Point(TypedDict):
    params: Params
    state: State
    reason: Reason | None
    exit_code: int | None
    usage: Usage
    samples: list[Sample]
    message: NotRequired[str]  # In a sweep or a benchmark.
    # Only for a job with `metrics`:
    metrics: NotRequired[Metrics]
    metrics_message: NotRequired[str]
    curves: NotRequired[Curves | None]  # Only if they are asked for.
    # Only in a sweep or an array:
    last_line: NotRequired[str | None]
    run_number: NotRequired[int]
    attempt: NotRequired[int]
    hosts: NotRequired[list[str]]
    started_at: NotRequired[str | None]
    job_dir: NotRequired[str | None]
    gpus: NotRequired[dict[str, list[int]]]  # Only where jobyard reserves them.


class AttemptRecord(TypedDict):
    attempt: int
    hosts: list[str] | None
    started_at: str | None
    ended_at: str | None
    reason: Reason | None
    exit_code: int | None
    message: str | None
    usage: Usage
    requested_memory_bytes: int | None


class HookRecord(TypedDict):
    state: State
    message: str


class Record(TypedDict):
    """What every entry point returns. Whatever comes from the intent is None if that cannot be read."""

    name: str
    target: str | None
    backend: str | None
    key: str | None
    fingerprint: str | None
    job_dir: str | None
    submitted_at: str | None
    project: str | None
    source: Source | None
    run_number: int
    attempt: int
    after: dict[str, int]
    changed: bool
    state: State
    message: str
    native_id: str | None
    hosts: list[str]
    log_host: str | None
    nodes: int | None
    procs: int | None
    world_size: int | None
    expected_start: str | None
    started_at: str | None
    reason: Reason | None
    exit_code: int | None
    failed_rank: int | None
    failed_host: str | None
    ended_at: str | None
    attempts: list[AttemptRecord]
    log_tail: list[str]
    requested_memory_bytes: int | None
    memory_reason: str | None
    machines: list[MachineGroup]
    usage: Usage
    metrics: Metrics
    metrics_message: NotRequired[str]  # This and the next only for a job with `metrics`.
    best_by: NotRequired[str | None]
    points: list[Point]
    counts: NotRequired[dict[State, int]]
    gpus: NotRequired[dict[str, list[int]]]  # By host. Only where jobyard reserves them.
    # These three only for a benchmark.
    benchmark: NotRequired[Benchmark]
    command: NotRequired[str]
    env: NotRequired[dict[str, str]]
    environment: NotRequired[dict[str, Resolved]]  # Only for a job that has one.
    on_end: NotRequired[HookRecord]  # Only for a job that has this hook.
    singa: NotRequired[SingaJob | None]
    request: NotRequired[dict[str, object]]  # Its keys are the back end's own.
    log: NotRequired[str]
