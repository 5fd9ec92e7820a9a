"""Asking the SystemDS compiler on the target what a script's operators need. Nothing of the script runs."""

from __future__ import annotations

import os
import subprocess
import tempfile
from pathlib import Path

from ..._job.errors import InvalidJob
from ..._job.matrix import Matrix
from ..._job.memory_sizes import MIB, Need, heap_for_operator
from ..._job.messages import Archive
from ..._job.types import Intent
from ..._machine import login
from ..._operations import payload
from ..._store import job_dir
from ..._store.store import Run
from .. import variables
from ..descriptor import NoEstimate
from ..shell import command_line
from . import hadoop, systemds

_TIMEOUT = 300
_COMPILER_HEAP = 512
_FROM_SETUP = (
    *("SYSTEMDS_ROOT", "JAVA_HOME", "PATH", "JAVA_TOOL_OPTIONS", "CLASSPATH"),
    *("HADOOP_CONF_DIR", "HADOOP_HOME", "HADOOP_COMMON_HOME", "HADOOP_YARN_HOME", "HADOOP_USER_NAME", "KRB5CCNAME"),
)
_REPORT = 'printf "\\0%s" ' + " ".join(f'"${{{name}-}}"' for name in _FROM_SETUP)


class NoPlan(NoEstimate):
    def __init__(self, why: str) -> None:
        super().__init__(f"SystemDS gave no estimate ({why})")


def need_of(run: Run, archive: Archive | None) -> Need:
    estimates, unsized = _estimates(run, archive)
    why = f"SystemDS estimates {max(estimates)}M for the largest operator"
    heaps = [heap_for_operator(estimate * MIB) for estimate in estimates]
    return Need(heaps, f"{why}, and cannot tell the size of {unsized}" if unsized else why)


def _estimates(run: Run, archive: Archive | None) -> tuple[list[int], int]:
    """The operators' estimates in MiB, and the number of operators whose size is known only at run time."""
    intent, spec = run.intent, run.intent["spec"]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        folder = job_dir.starting_folder(intent) if "chdir" in spec else scratch / "job"
        (scratch / "job").mkdir()
        if intent["snapshot"] and "chdir" not in spec:
            payload.extract_snapshot(run.job.store, intent["snapshot"], archive, folder)
        texts = {key: spec["_files"][f"dml.{key}"] for key in ("script", "config") if key in spec["dml"]}
        for key, text in {**texts, "script": systemds.PLAN_ONLY + texts["script"]}.items():
            (scratch / key).write_bytes(variables.as_bytes(text))
        try:
            output = _compile(run, folder, scratch)
        except (OSError, subprocess.SubprocessError) as error:
            raise NoPlan(f"it could not be run on the target: {getattr(error, 'strerror', None) or error}") from None
    found, unsized = systemds.operator_estimates(output)
    if not found:
        failure = systemds.failure(0, output, _COMPILER_HEAP)
        raise NoPlan(failure["message"][:300] if failure else "it printed no plan")
    return found, unsized


def _compile(run: Run, folder: Path, scratch: Path) -> str:
    environment = _environment(run.intent, folder)
    spec, settings = run.intent["spec"], systemds.settings_of(run.intent)
    try:
        java, home = systemds.installation(settings, environment)
        hadoop_paths = hadoop.class_path(settings, environment, scratch / "hadoop")
    except (systemds.NotInstalled, InvalidJob) as missing:
        raise NoPlan(f"on the target, {missing}") from None
    config = str(scratch / "config") if "config" in settings else None
    argv = [
        *systemds.jvm(java, home, _COMPILER_HEAP, hadoop_paths),
        *systemds.words(str(scratch / "script"), config, ["-explain", "hops"]),
        *systemds.arguments(settings, Matrix(spec["matrix"]).params(0) if "matrix" in spec else {}),
    ]
    return _output(argv, folder, environment).decode(errors="replace")


def _environment(intent: Intent, folder: Path) -> dict[str, str]:
    """The site's setup may say where Java and Hadoop are. The job's own is for its nodes, and may do real work."""
    environment = {**login.variables(), **intent["site"]["env"], **intent["spec"].get("env", {})}
    if intent["site"].get("setup"):
        script = f"{intent['site']['setup']}\n{_REPORT}"
        said = _output(command_line.bash(script), folder, environment).split(b"\0")
        for name, value in zip(_FROM_SETUP, said[1:][-len(_FROM_SETUP) :]):
            environment.pop(name, None)
            if value:  # Hadoop would take an empty user name at its word.
                environment[name] = os.fsdecode(value)
    return environment


def _output(argv: list[str], folder: Path, environment: dict[str, str]) -> bytes:
    return subprocess.run(
        list(map(variables.as_bytes, argv)),
        cwd=folder,
        env=variables.environment(environment, {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=_TIMEOUT,
    ).stdout
