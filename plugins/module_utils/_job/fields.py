"""A job's fields, declared once. Validation, the JSON Schema and the modules' documentation come from here."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._backends.registry import BACKENDS
from .._environments.registry import ENVIRONMENTS
from .._programs.descriptor import Program
from .._programs.registry import programs_in
from .benchmark import BENCHMARK, check_benchmark
from .blocks import BLOCKS
from .kinds import (
    DURATION,
    FLAG,
    SIZE,
    TARGET_PATH,
    TEXT,
    TEXT_OR_TEXTS,
    Field,
    FieldError,
    Kind,
    any_case,
    block,
    list_of,
    mapping_of,
    matching,
    one_of,
    text,
    whole_number,
)
from .matrix import Matrix, kind_of_matrix
from .memory import AUTO
from .metrics import METRICS, check_metrics
from .other_tools import refuse_keys_of_other_tools
from .types import Spec
from .units import seconds

_GIVEN_VARIABLES = frozenset(
    {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "NODE_RANK", "NNODES", "MASTER_ADDR", "MASTER_PORT"}
    | {"JOB_NAME", "JOB_ATTEMPT", "JOB_HOSTFILE", "JOB_DONE_FILE", "JOB_DIR", "JOB_TIME_SEC", "JOB_MEMORY_MB"}
    | {"JOBYARD_RUN"}
)
_IDENTIFIER = matching(r"[A-Za-z_][A-Za-z0-9_]*", "a variable name: use letters, digits and _")
_SIGNALS = one_of("USR1", "USR2", "TERM", "INT", "HUP", "QUIT", "ALRM", "XCPU", "URG")


def _variable(value: Any) -> str:
    name: str = _IDENTIFIER.check(value)
    if name in _GIVEN_VARIABLES:
        raise ValueError(f"jobyard sets {name} for every process. Choose another name.")
    return name


def _command(value: Any) -> str | list[str]:
    command: str | list[str] = list_of(TEXT).check(value) if isinstance(value, (list, tuple)) else text(value)
    if not command or not (command if isinstance(command, str) else command[0]).strip():
        raise ValueError("is empty. Give a command line, or a list of a program and its arguments.")
    return command


def _target(value: Any) -> str | list[str]:
    if not isinstance(value, (list, tuple)):
        return text(value)
    targets: list[str] = list(dict.fromkeys(list_of(TEXT).check(value)))
    if not targets or "" in targets:
        raise ValueError("is empty. Name a host or group, or list several in the order to try them.")
    return targets if len(targets) > 1 else targets[0]


def _nodes(value: Any) -> int | str:
    try:
        return "all" if value == "all" else int(whole_number(1).check(value))
    except ValueError as error:
        raise ValueError(f'{error} "all" is also allowed.') from None


def _glob(value: Any) -> str:
    pattern = text(value)
    if pattern.startswith(("/", "~")) or ".." in pattern.split("/") or not pattern:
        raise ValueError(f'"{pattern}" does not lie inside the folder. Give a relative pattern without "..".')
    return pattern


def _signal(value: Any) -> str:
    name = text(value).upper()
    return str(_SIGNALS.check(name[3:] if name.startswith("SIG") else name))


def _names(value: Any) -> list[str]:
    return list(dict.fromkeys(list_of(NAME).check(value)))


def _budget(cause: str) -> Field:
    return Field(whole_number(0), f"Further attempts after {cause}.")


NAME = matching(
    r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", "a job name: use up to 64 letters, digits and _.-, the first a letter or digit"
)
_VARIABLE = _IDENTIFIER._replace(check=_variable)
_NODES = Kind(_nodes, "raw", schema={**whole_number(1).schema, "pattern": "^([0-9]+|all)$", "examples": (2, "all")})
_MEMORY = Kind(
    lambda value: AUTO if str(value).lower() == AUTO else SIZE.check(value),
    "str",
    schema={**SIZE.schema, "pattern": f"{SIZE.schema['pattern']}|^{any_case(AUTO)}$", "examples": ("16G", AUTO)},
)
_SIGNAL = _SIGNALS._replace(
    check=_signal,
    schema={
        "type": ("string",),
        "pattern": any_case(f"^(SIG)?({'|'.join(_SIGNALS.choices)})$"),
        "examples": _SIGNALS.choices,
    },
)
VARIABLES = mapping_of(_VARIABLE, TEXT)
GLOBS = list_of(Kind(_glob, "str"))

FIELDS: dict[str, Field] = {
    "name": Field(NAME, "The job's identity on its target.", required=True),
    "project": Field(
        matching(r"[^\x00-\x1f\x7f]{1,1024}", "a project's name: give one line of text"),
        "Whose job this is. A job of another project cannot use the name. The default is the folder of the job file, "
        "else of O(workdir), within its git repository.",
        in_fingerprint=False,
    ),
    "target": Field(
        Kind(_target, "raw", schema=TEXT_OR_TEXTS),
        "The inventory host or group to run on. In a play it defaults to the play's hosts. In a job file, a list is a "
        "fall-back order.",
        in_fingerprint=False,
    ),
    "run": Field(
        Kind(_command, "raw", schema=TEXT_OR_TEXTS),
        "The program. A string runs under C(bash -e -o pipefail); a list is a program and its arguments.",
    ),
    "setup": Field(TEXT, "Bash that runs once per node and attempt, untimed. The processes inherit its exports."),
    "workdir": Field(
        TEXT,
        "A folder on the controller, frozen at submit and copied into E(JOB_DIR). Files that git ignores stay out.",
    ),
    "include": Field(GLOBS, "Globs under O(workdir) that are shipped although git ignores them."),
    **{name: field for each in ENVIRONMENTS.values() for name, field in each.fields().items()},
    "chdir": Field(TARGET_PATH, "An existing folder on the target to start in, instead of E(JOB_DIR)."),
    "env": Field(VARIABLES, "Environment variables. Their values are never expanded."),
    "secrets": Field(
        list_of(_VARIABLE),
        "Names of secret variables. Each value comes from the Ansible variable of that name, else from the "
        "controller's environment.",
    ),
    "pin": Field(
        mapping_of(_VARIABLE, TARGET_PATH),
        "Variables that hold where a link on the target pointed when E(JOB_DIR) was first used, which with O(after) is "
        "when the predecessors have ended.",
    ),
    "resume": Field(
        FLAG, "Keep the last E(JOB_DIR) and pins although the job has changed.", False, in_fingerprint=False
    ),
    "resume_from": Field(
        whole_number(1),
        "As O(resume), but with the E(JOB_DIR) of the run that has this number, and not of the last.",
        in_fingerprint=False,
    ),
    "nodes": Field(
        _NODES,
        "How many nodes to use, or V(all) for every host of a group or partition. The default is one.",
    ),
    "procs": Field(
        whole_number(1, 4096),
        "Processes per node. The default is one. A job of one process gets E(LOCAL_RANK) only if this is given.",
    ),
    "framework": Field(
        one_of("accelerate", "lightning", "paddle", "tensorflow"),
        "Give each process the variables by which this framework finds the others. torchrun needs none.",
    ),
    "resources": Field(
        block(
            cpus=Field(whole_number(1), "CPUs per node."),
            gpus=Field(whole_number(0), "GPUs per node."),
            memory=Field(
                _MEMORY,
                "Memory per node, with a binary unit, such as V(16G). V(auto) has jobyard choose it, and raise it "
                "after the job has run out.",
            ),
        ),
        "What each node needs. A scheduler enforces it; on plain hosts, jobyard reserves the GPUs.",
        in_fingerprint=False,
    ),
    "time": Field(DURATION, "The limit per attempt, such as V(90m), V(1h30m) or V(4:00:00).", in_fingerprint=False),
    "checkpoint": Field(
        block(
            before=Field(DURATION, "How long before the limit the warning comes.", required=True),
            signal=Field(_SIGNAL, "Sent at the warning to the processes that handle it."),
        ),
        "A warning before O(time) runs out. An attempt that ends after it is unfinished unless it has created "
        "E(JOB_DONE_FILE).",
        in_fingerprint=False,
    ),
    "retry": Field(
        block(
            timeout=_budget("one that was unfinished or reached its limit"),
            lost=_budget("a lost node or a preemption"),
            oom=_budget("running out of memory"),
            error=_budget("an ordinary failure"),
        ),
        "How many further attempts a run gets, by reason. The default is none, except that a job without O(retry.lost) "
        "restarts whenever Slurm requeues it.",
        in_fingerprint=False,
    ),
    "if_active": Field(
        one_of("attach", "queue", "replace"),
        "What a changed job does while a run is active. V(attach) refuses, V(queue) waits behind it, V(replace) "
        "cancels it. An unchanged job always attaches.",
        "attach",
        in_fingerprint=False,
    ),
    "after": Field(
        list_of(NAME)._replace(check=_names),
        "Jobs that must succeed first. Each name is a job of the same job file, else the latest run of a job on the "
        "same target. If one of them fails, this job fails with the reason V(dependency).",
    ),
    "matrix": Field(
        kind_of_matrix(_VARIABLE),
        "Makes the job a sweep. A mapping of lists gives a point for each combination, and a list of mappings a point "
        "for each mapping. A point's values arrive as variables. A repeat runs the points that have not succeeded.",
    ),
    "parallel": Field(
        whole_number(1),
        "How many points of a sweep run at a time. The default is as many as fit the hosts by "
        "O(resources), else one for each host, and no limit under a scheduler.",
        in_fingerprint=False,
    ),
    "outputs": Field(GLOBS, "Globs under the starting folder that a fetch brings back.", in_fingerprint=False),
    "metrics": Field(
        METRICS,
        "A file under the starting folder in which the job writes its numbers, as a JSON object or as JSON lines of "
        "which the last counts. The record then holds them. A mapping has the keys C(file) and C(best), which is a "
        "metric such as V(loss) if its lowest value is best, or V(-accuracy) if its highest is.",
        in_fingerprint=False,
    ),
    "hooks": Field(
        block(
            package=Field(TEXT, "Runs on the controller before the snapshot. A failure stops the submit."),
            before_submit=Field(TEXT, "Runs on the target before a real submit. A failure stops the submit."),
            after_submit=Field(TEXT, "Runs on the target after a real submit, with E(JOB_NATIVE_ID)."),
            on_end=Field(
                TEXT,
                "Runs on the target, at most once for each run, however that has ended. It gets E(JOB_STATE), "
                "E(JOB_REASON) and E(JOB_EXIT_CODE).",
            ),
        ),
        "Bash that runs around a submit, and at a run's end.",
        in_fingerprint=False,
    ),
    "benchmark": Field(
        BENCHMARK,
        "Time the program many times in one allocation, one run at a time. The points of a O(matrix) take turns, and "
        "share O(setup) and E(JOB_DIR).",
    ),
    **{name: Field(each.kind, each.doc, in_fingerprint=False) for name, each in BLOCKS.items()},
}


def parse(given: Any) -> Spec:
    """Return the checked job, with its defaults filled in."""
    if not isinstance(given, Mapping):
        raise FieldError('a job is a mapping, with at least "name" and "run".')
    if "hosts" in given and ("tasks" in given or "roles" in given):
        raise FieldError("this is a play, not a job. Run it with ansible-playbook.")
    refuse_keys_of_other_tools(given)
    spec: Spec = block(**FIELDS).check(given)
    if "resume_from" in spec:
        spec["resume"] = True
    program = _only_program(spec)
    _check_program(program, spec)
    for environment in ENVIRONMENTS.values():
        environment.check(spec)
    if spec["name"] in spec.get("after", ()):
        raise FieldError(f"{spec['name']} cannot come after itself. For that, use if_active: queue.", ("after",))
    if spec.get("include") and "workdir" not in spec:
        raise FieldError("needs workdir, the folder that it is relative to.", ("include",))
    if "time" in spec or not any(name in spec and each.has_own_time_limit for name, each in BACKENDS.items()):
        check_checkpoint(spec)
    names = {"env": set(spec.get("env", ())), "secrets": set(spec.get("secrets", ())), "pin": set(spec.get("pin", ()))}
    for later, earlier in (("secrets", "env"), ("pin", "env"), ("pin", "secrets")):
        for name in names[later] & names[earlier]:
            raise FieldError(f"{name} is also in {earlier}. Keep one of them.", (later,))
    if "benchmark" in spec:
        check_benchmark(spec)
    check_metrics(spec)
    _check_sweep(spec)
    return spec


def _only_program(spec: Spec) -> Program:
    programs = programs_in(spec)
    if not programs:
        raise FieldError("is required.", ("run",))
    if len(programs) > 1:
        path = tuple(programs[1].fields_in(spec)[0].split("."))
        raise FieldError(f"does not go with {programs[0].fields_in(spec)[0]}. A job has one program.", path)
    return programs[0]


def _check_program(program: Program, spec: Spec) -> None:
    for key, why in program.refused_fields.items():
        if spec.get(key, 1) != 1:  # One node or process is as good as unset.
            raise FieldError(f"does not go with {program.fields_in(spec)[0]}, {why}.", (key,))
    program.check(spec)


def check_checkpoint(spec: Spec) -> None:
    if "checkpoint" not in spec:
        return
    if "time" not in spec:
        raise FieldError("needs time, the limit that it comes before.", ("checkpoint",))
    if seconds(spec["checkpoint"]["before"]) >= seconds(spec["time"]):
        raise FieldError(f"must be shorter than time ({spec['time']}).", ("checkpoint", "before"))


def _check_sweep(spec: Spec) -> None:
    if "matrix" not in spec:
        if "parallel" in spec:
            raise FieldError("needs matrix, whose points it limits.", ("parallel",))
        return
    for other, names in (("secrets", spec.get("secrets", ())), ("pin", spec.get("pin", ()))):
        for name in Matrix(spec["matrix"]).names().intersection(names):
            raise FieldError(f"{name} is also in {other}. Keep one of them.", ("matrix",))
