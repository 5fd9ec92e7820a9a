"""What the engine asks of a target's runtime, and what it replies. Both sides are checked against these."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Generic, Literal, TypeVar

from .typed import Declared, NotRequired, TypedDict
from .types import (
    Curves,
    Gang,
    Intent,
    MetricsReading,
    OutputFile,
    Params,
    Point,
    Predecessor,
    Process,
    Project,
    Record,
    Resolved,
    Site,
    Spec,
    State,
    Status,
)


class Runtime(TypedDict):
    """The code that is answering."""

    digest: str
    sources: bytes  # A zip.


class Archive(TypedDict):
    """A snapshot, less what the host has of it."""

    path: Path | str  # A pack. On the controller a Path, which travels as its content. On the target, where that lies.
    pages: list[str]  # Of its manifest, by their digests.
    bases: list[str]  # The stored snapshots that have the rest.


class Request(TypedDict, total=False):
    """What any request may hold. These keys are filled in on its way."""

    # By the engine, where it reads or controls jobs:
    projects: dict[str, Project]  # By name, that of each job that was given as a file.
    is_only_host: bool  # Nobody else is asked, so this host answers for its other names too.

    # By its Host:
    operation: str
    host: str
    site: Site
    backend: str
    check: bool
    each: Mapping[str, Request]  # By job, what its request adds to this one.
    archives: dict[str, Archive]  # With `each`, by digest.
    has_stream: bool  # Bytes pass both ways for as long as it lasts.
    # By the link, where the runtime is a child of the user's own process:
    changed_variables: dict[str, str | None]
    # By the runtime:
    runtime: Runtime
    target_folder: str
    stream: int  # A socket's descriptor.


class ErrorNote(TypedDict):
    kind: str
    message: str


class Reply(TypedDict, total=False):
    """What any reply may hold. With one of these, it has none of its operation's keys."""

    error: ErrorNote
    active_snapshot: str | None  # With an error that is OtherFiles.
    needs_snapshot: bool
    needs_environment: dict[str, Resolved]  # With what each has to resolve to, where that is fixed.
    passed_over: bool  # A job that it comes after in the same request has got no run.
    replies: dict[str, Reply]  # To `each`, by job.


class JobRequest(Request):
    name: str
    run: NotRequired[int | None]  # Where one run is meant. The default is the latest.


# Looking for a job


class Sighting(TypedDict):
    """A job's latest run, as one host has it. What comes from the intent is empty if that cannot be read."""

    host: str
    backend: str
    number: int
    hosts: list[str]  # Its gang. Empty under a scheduler.
    ended_as: State | None  # None while this run or an earlier one is active.
    key: str | None
    target: str | None
    fall_backs: list[str]  # The job's `target`, if that is a list.
    base_fingerprint: str | None  # Without a sweep's points.
    launch: str | None
    after: dict[str, Predecessor]
    project: Project | None


class LookReply(Reply):
    last_number: int  # Also of a run that was withdrawn or removed.
    sighting: Sighting | None


class GpusRequest(Request):
    env: dict[str, str]  # A job's. The reply is about the GPUs that this job could have.


class GpuRow(TypedDict):
    index: int
    model: str
    holder: str | None  # In words. None if it is free.


class GpusReply(Reply):
    gpus: list[GpuRow]
    waiting: int  # How many GPUs the jobs in line ask for.
    summary: str  # For a job: how many there are and why, in words that follow the host's name.
    trouble: NotRequired[str]  # Why it is not known who computes on them.


class ChoiceRequest(JobRequest):
    floor: int  # The highest run number that any host has used.
    hosts: list[str]  # Those that this submit would take.
    suitable: list[str]  # Those that would do.


class ChoiceReply(Reply):
    hosts: list[str]


# Submitting


class BasesReply(Reply):
    bases: list[str]  # The stored snapshots that a new one may draw on.
    pages: list[str]  # Of their manifests.


class LackingRequest(Request):
    bases: list[str]
    digests: list[str]  # Of files or chunks.


class LackingReply(Reply):
    digests: list[str]


class VetRequest(Request):
    spec: Spec
    secrets: dict[str, str]  # Their values are left out.


class StartRequest(Request):
    """What each member of a run needs for its start."""

    secrets: dict[str, str]
    snapshot: str | None  # Its digest.
    gang_key: str
    after: NotRequired[dict[str, Predecessor]]
    behind: NotRequired[list[str]]  # The jobs before it in `each` that it comes after.
    attachment: NotRequired[Path | str | None]  # It travels as an Archive's `path` does. None: only if asked for.
    may_pass_on: NotRequired[bool]  # There is a further target to fall back on.
    # By the runtime:
    archive: NotRequired[Archive | None]
    runtime_path: NotRequired[str]


class RoundRobin(TypedDict):
    """What a leader needs in order to choose a run's hosts."""

    ring: list[str]
    count: int  # Of processes.
    lines: dict[str, str]  # Each host's line of job.hosts.


class SubmitRequest(StartRequest):
    spec: Spec
    target: str
    nodes: int
    gang: Gang
    round_robin: NotRequired[RoundRobin]
    again: bool
    is_retry: NotRequired[bool]
    may_start: bool  # Otherwise the host only answers for the run that it holds.
    environment: NotRequired[list[str]]  # The names that the task's `environment:` sets.
    launch: NotRequired[str]  # Shared by the submits of one command.
    resolved: NotRequired[dict[str, Resolved]]  # The environments that have been prepared on all the job's hosts.
    # What the target's other hosts have said:
    floor: int  # The highest run number that any has used.
    seen_projects: NotRequired[list[Project | None]]
    seen_launches: NotRequired[list[str]]  # With `may_pass_on`.
    objection: NotRequired[ErrorNote | None]  # Why a member could not join.
    # By the runtime:
    last_number: NotRequired[int]


class Need(TypedDict):
    """A file that a builder wants from the controller."""

    environment: str
    name: str
    details: Declared  # Its keys are the environment's own.


class PrepareRequest(Request):
    id: str  # Of the builder.
    spec: Spec
    secrets: dict[str, str]
    pinned: dict[str, Resolved]
    offset: int  # In the builder's output.
    # Only in the first request with an id:
    inputs: NotRequired[dict[str, Declared]]
    supplies: NotRequired[Mapping[str, Path | str]]  # Each travels as an Archive's `path` does.


class PrepareReply(Reply, total=False):
    output: bytes
    # One of these, once the builder has ended:
    resolved: dict[str, Resolved]
    failure: ErrorNote
    need: Need


class UnreadPart(TypedDict):
    """A run or point that had ended when its `metrics` file was named."""

    path: str  # In the leader's store.
    run: int
    params: Params
    host: str | None  # The one that has the file. None under a scheduler.


class Ticket(Reply):
    """What the controller needs in order to follow a run, and the other members in order to join it."""

    record: Record
    notice: NotRequired[str]
    warning: NotRequired[str]
    # Unless it is a check of a new run:
    run_path: NotRequired[str]
    runtime_path: NotRequired[str]
    unread_metrics: NotRequired[list[UnreadPart]]
    # For as long as the leader waits for members:
    intent: NotRequired[Intent]
    port: NotRequired[int]
    listens_on: NotRequired[str | None]
    known_keys: NotRequired[list[str | None]]  # Of this run and the job's earlier ones.


class Diff(TypedDict):
    """As Ansible's --diff takes it."""

    before: str
    after: str
    before_header: NotRequired[str]
    after_header: NotRequired[str]


class Changes(TypedDict):
    """How a new run differs from the job's last. It holds names, and no values."""

    since: int  # That run's number.
    fields: list[str]
    snapshot: str | None  # That run's. None if it has shipped nothing.
    has_other_files: bool
    files: str  # Which, in words. Empty if the host cannot tell, as in a check, where it lacks the new snapshot.


class Resumption(TypedDict, total=False):
    """Whether a new run finds an earlier one's work in its JOB_DIR."""

    resumes: bool
    # Unless it resumes where a removed run has worked:
    starts_elsewhere: bool  # Then its checkpoints may not be in JOB_DIR at all.
    run_number: int  # The run whose JOB_DIR it resumes in, or else the last that has worked in another.
    is_last: bool  # The last run has that JOB_DIR too, so `resume` means it.
    is_unfinished: bool


class Comparison(TypedDict):
    """A new run beside the job's earlier ones. Each is None if there is nothing to tell."""

    changes: Changes | None
    resumption: Resumption | None


class SubmitReply(Ticket):
    action: str
    diff: Diff
    comparison: Comparison | None  # Only a new run has one.


class ManifestRequest(Request):
    snapshot: str


class ManifestReply(Reply):
    members: list[tuple[str, int, int, str]] | None  # None if it cannot be read.


class JoinRequest(StartRequest):
    ticket: Ticket


class WithdrawRequest(Request):
    run_path: str
    message: str


class RecordReply(Reply):
    record: Record


# Reading


class AllJobsRequest(Request):
    is_watching: bool  # It will ask again in a moment, so a scheduler's recent answer will do.
    with_gpus: NotRequired[bool]


class RecordsReply(Reply):
    records: list[Record]


class AllJobsReply(RecordsReply):
    gpus: NotRequired[GpusReply]


class OneJobRequest(JobRequest):
    timelines: NotRequired[bool]


class OneJobReply(RecordReply):
    ahead: list[Record]  # The job's earlier runs that are active.
    run_path: str


class Tail(TypedDict):
    """The end of a log, at which a reader is to begin."""

    lines: int
    rank: int | None  # Whose lines count, unless all do.
    most_bytes: int  # How far back they are sought.
    is_asked_for: bool  # Otherwise the user is told that something is left out.


class CurvesRequest(Request):
    run_path: str
    places: list[int]  # Among the record's points.


class CurvesReply(Reply):
    curves: list[Curves | None]


class ReadMetricsRequest(JobRequest):
    file: str
    parts: list[UnreadPart]
    is_leader: bool
    secrets: dict[str, str]  # Today's, since the run's own were deleted at its end.


class ReadMetricsReply(Reply):
    found: list[tuple[MetricsReading, Curves | None]]


class KeepMetricsRequest(Request):
    found: dict[str, tuple[MetricsReading, Curves | None]]  # By the part's path.


class Cursor(TypedDict):
    """How far a run's log has been read."""

    part: int  # The place among a sweep's points, or among `only`.
    attempt: int
    offset: int
    keeps_to_attempt: bool
    only: list[int] | None  # The places of the points to read.
    tail: NotRequired[Tail]  # Of each point.
    is_at_tail: NotRequired[bool]  # The offset has been moved there, for this point.


class LogChunk(TypedDict, total=False):
    """Entries, or else a notice."""

    entries: bytes
    notice: str
    # Of a sweep's point:
    label: str
    hosts: list[str]


class FollowedRun(TypedDict):
    run_path: str
    cursor: Cursor | None  # None if its log is not shown.
    seen: list[object] | None  # From its last update.


class FollowRequest(Request):
    runs: list[FollowedRun]
    timeout: float
    is_waiting: bool


class Update(TypedDict):
    record: Record
    seen: list[object]
    standing: str  # A sweep's best point so far, in words.
    chunks: list[LogChunk]
    cursor: Cursor | None
    has_more: bool


class FollowReply(Reply):
    updates: list[tuple[int, Update]]  # Each with its run's place in the request.
    rest: float  # The seconds that the host should be left alone for.


# Fetching


class OutputsRequest(OneJobRequest):
    outputs: list[str] | None  # Globs in place of the run's own.
    points: NotRequired[list[tuple[str, int, Params]]]  # Of a sweep, those on this host, each after its folder and run.


class ListedFile(OutputFile):
    path: str
    point: str  # The folder of its point, with which its name begins. Empty unless it is of a sweep.


class OutputsReply(RecordReply):
    base_fingerprint: str
    # For a sweep, only if the request has `points`:
    files: NotRequired[list[ListedFile]]
    left_out: NotRequired[dict[str, str]]  # By name, why.
    unmatched: NotRequired[list[str]]


class ReadFilesRequest(Request):
    pieces: list[tuple[str, int, int]]  # Path, offset and size.


class ReadFilesReply(Reply):
    contents: list[bytes]


class DigestsRequest(Request):
    paths: list[str]


class DigestsReply(Reply):
    digests: list[str | None]


# The executor's calls


class FindCallsRequest(Request):
    prefix: str  # Of the jobs' names.
    identity: str
    keys: list[str]


class FoundCall(TypedDict):
    key: str
    name: str
    run: int
    index: int
    state: State


class FindCallsReply(RecordsReply):
    calls: list[FoundCall]
    active: list[str]  # Those of their jobs that have an active run.


class CallsOfRun(TypedDict):
    name: str
    run: int
    indices: list[int]


class CancelCallsRequest(Request):
    runs: list[CallsOfRun]


class AwaitCallsRequest(CancelCallsRequest):
    timeout: float


class EndedCall(TypedDict):
    index: int
    status: Status
    point: NotRequired[Point]  # Unless its run has been removed.


class CallsProgress(TypedDict):
    ended: list[EndedCall]
    running: list[int]
    message: str | None  # The run's, if that has been asked for.


class AwaitCallsReply(Reply):
    runs: list[CallsProgress]


class ResultFilesRequest(Request):
    points: list[tuple[str, Point]]  # Each after its job's name.


class ResultFile(TypedDict):
    position: int  # Among the request's points.
    rank: int
    path: str
    size: int


class ResultFilesReply(Reply):
    files: list[ResultFile]


# Controlling


class ControlRequest(JobRequest):
    force: bool  # For a cancel.
    purge: bool  # For a removal.


class PruneRequest(Request):
    names: list[str] | None  # None stands for all.
    older_than: int  # In seconds.
    purge: bool


class DiskRow(TypedDict):
    name: str | None  # None for what the store's jobs share.
    removed_runs: list[int]
    freed_bytes: int
    kept_bytes: int
    host: NotRequired[str]  # The engine adds it.


class ControlReply(RecordsReply):
    disk: NotRequired[list[DiskRow]]  # After a removal.


class StoredReply(RecordReply):
    """What a retry needs."""

    spec: Spec
    snapshot: str | None
    members: list[str]


# A shell, or a forwarded port


class AccessRequest(Request):
    run_path: str
    point: Params | None
    attempt: int
    node: int
    is_running: bool
    is_shell: bool


# The doctor


class Finding(TypedDict):
    """What a check has found. Whatever is not `ok` or `skipped` comes with its mend."""

    check: str
    status: Literal["ok", "skipped", "warning", "failed"]
    message: str
    mend: str | None


class Canary(TypedDict):
    process: Process
    word: str
    # These are None unless it listens.
    address: str | None
    listens_on: str | None
    port: int | None


class UserReply(Reply):
    user: str


class Choice(TypedDict):
    """A key of a back end's block, and the values that the user has for it."""

    key: str
    options: dict[str, str]  # Each with a remark, which may be empty.
    default: str | None  # What a job gets that names none.


class Detection(TypedDict):
    """What a back end has found of itself on a host."""

    summary: str
    choices: list[Choice]


class Scratch(TypedDict):
    typed: str  # As an inventory would have it.
    path: str
    is_shared: bool  # As far as can be seen, with every node that has the home folder.


class DetectReply(Reply):
    python: str
    backends: dict[str, Detection]
    scratch: Scratch | None
    has_job_dirs: bool  # In the store, where a new jobyard_data would leave them behind.


class LeaveRequest(Request):
    lifetime: int  # Of the canary, in seconds.


class LeaveReply(Reply):
    canary: Canary


class ExamineRequest(LeaveRequest):
    trial: Spec  # A job that has been fitted to the site.
    secrets: dict[str, str]
    address: str | None  # On which to leave a canary listening.


class ExamineReply(Reply):
    findings: list[Finding]
    doomed: tuple[str, str] | None  # The user whose processes logind ends, and the mend.
    listener: Canary | None


class CanariesRequest(Request):
    canaries: dict[str, Canary]


class ReachReply(Reply):
    troubles: dict[str, str]  # By canary, why it could not be reached.


class StopReply(Reply):
    alive: dict[str, bool | None]  # None if that cannot be seen from the host.


class TrialRequest(SubmitRequest):
    timeout: float  # Within which the job has to start.


class TrialReply(Reply):
    finding: Finding


RequestT = TypeVar("RequestT", bound=Request)
ReplyT = TypeVar("ReplyT", bound=Reply)


class Operation(Generic[RequestT, ReplyT]):
    """The function `name` in `file` carries it out. All but `access` and the doctor's are safe to repeat."""

    def __init__(self, name: str, file: str) -> None:
        self.name = name
        self.file = file


LOOK: Operation[JobRequest, LookReply] = Operation("look", "_operations.looking")
GPUS_FOR_JOB: Operation[GpusRequest, GpusReply] = Operation("gpus_for_job", "_operations.info")
SETTLE_CHOICE: Operation[ChoiceRequest, ChoiceReply] = Operation("settle_choice", "_operations.choices")
VET: Operation[VetRequest, Reply] = Operation("vet", "_operations.gang_members")
PREPARE: Operation[PrepareRequest, PrepareReply] = Operation("prepare", "_operations.environments")
BASES: Operation[JobRequest, BasesReply] = Operation("bases", "_operations.comparing")
LACKING: Operation[LackingRequest, LackingReply] = Operation("lacking", "_operations.comparing")
MANIFEST: Operation[ManifestRequest, ManifestReply] = Operation("manifest", "_operations.changes")
SUBMIT: Operation[SubmitRequest, SubmitReply] = Operation("submit", "_operations.submit")
JOIN: Operation[JoinRequest, Reply] = Operation("join", "_operations.gang_members")
WITHDRAW: Operation[WithdrawRequest, RecordReply] = Operation("withdraw", "_operations.gang_members")
ALL_JOBS: Operation[AllJobsRequest, AllJobsReply] = Operation("all_jobs", "_operations.info")
ONE_JOB: Operation[OneJobRequest, OneJobReply] = Operation("one_job", "_operations.info")
FOLLOW: Operation[FollowRequest, FollowReply] = Operation("follow", "_operations.following")
CURVES: Operation[CurvesRequest, CurvesReply] = Operation("curves", "_operations.metrics")
READ_METRICS: Operation[ReadMetricsRequest, ReadMetricsReply] = Operation("read_metrics", "_operations.metrics")
KEEP_METRICS: Operation[KeepMetricsRequest, Reply] = Operation("keep_metrics", "_operations.metrics")
OUTPUTS: Operation[OutputsRequest, OutputsReply] = Operation("outputs", "_operations.info")
READ_FILES: Operation[ReadFilesRequest, ReadFilesReply] = Operation("read_files", "_operations.reading_files")
DIGESTS: Operation[DigestsRequest, DigestsReply] = Operation("digests", "_operations.reading_files")
FIND_CALLS: Operation[FindCallsRequest, FindCallsReply] = Operation("find_calls", "_operations.calls")
AWAIT_CALLS: Operation[AwaitCallsRequest, AwaitCallsReply] = Operation("await_calls", "_operations.calls")
RESULT_FILES: Operation[ResultFilesRequest, ResultFilesReply] = Operation("result_files", "_operations.calls")
CANCEL_CALLS: Operation[CancelCallsRequest, Reply] = Operation("cancel_calls", "_operations.calls")
CANCEL: Operation[ControlRequest, ControlReply] = Operation("cancel", "_operations.control")
REMOVE: Operation[ControlRequest, ControlReply] = Operation("remove", "_operations.removal")
PRUNE: Operation[PruneRequest, ControlReply] = Operation("prune", "_operations.removal")
STORED: Operation[JobRequest, StoredReply] = Operation("stored", "_operations.control")
ACCESS: Operation[AccessRequest, Reply] = Operation("access", "_access.operation")

DOCTOR_FILE = "_doctor.steps"
WHOAMI: Operation[Request, UserReply] = Operation("whoami", DOCTOR_FILE)
DETECT: Operation[Request, DetectReply] = Operation("detect", DOCTOR_FILE)
EXAMINE: Operation[ExamineRequest, ExamineReply] = Operation("examine", DOCTOR_FILE)
LEAVE_CANARY: Operation[LeaveRequest, LeaveReply] = Operation("leave_canary", DOCTOR_FILE)
REACH_CANARIES: Operation[CanariesRequest, ReachReply] = Operation("reach_canaries", DOCTOR_FILE)
STOP_CANARIES: Operation[CanariesRequest, StopReply] = Operation("stop_canaries", DOCTOR_FILE)
RUN_TRIAL: Operation[TrialRequest, TrialReply] = Operation("run_trial", DOCTOR_FILE)

OPERATIONS = {each.name: each for each in list(globals().values()) if isinstance(each, Operation)}
