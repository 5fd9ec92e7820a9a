"""The rank of a `dml` job. It runs SystemDS, and fails when the script has."""

from __future__ import annotations

import os
import subprocess
import sys
from typing import Literal, NoReturn

from ..._job.errors import InvalidJob
from ..._job.matrix import Matrix
from ..._job.memory_sizes import heap_within
from ..._job.typed import known
from ..._job.types import Cause, Reason
from ..._store import files
from ..._store.store import Run, run_at
from .. import variables
from . import hadoop, systemds

_KEPT_BYTES = 1 << 20


def run(run_path: str) -> NoReturn:
    run = run_at(run_path)
    settings = systemds.settings_of(run.intent)
    try:
        java, home = systemds.installation(settings, os.environ)
    except systemds.NotInstalled as missing:
        _fail(run, 127, message=f"{missing}. Give its folder as dml.home, or as home in jobyard_dml.")
    heap = heap_within(int(os.environ["JOB_MEMORY_MB"]))
    try:
        hadoop_paths = hadoop.class_path(settings, os.environ, run.path / "dml-hadoop")
        os.environ.update(hadoop.user_variables(settings, os.environ))
    except InvalidJob as error:
        _fail(run, 1, message=str(error))
    config = _staged(run, "config") if "config" in settings else None
    argv = [
        *systemds.jvm(java, home, heap, hadoop_paths),
        *systemds.words(_staged(run, "script"), config, settings.get("options", [])),
        *systemds.arguments(settings, _point(run)),
    ]
    try:
        exit_code, output = _relay(argv)
    except OSError as error:
        _fail(run, 127, message=f"{java} cannot be started: {error.strerror}. Set JAVA_HOME or PATH in setup.")
    failure = systemds.failure(exit_code, output, heap)
    if failure:
        _fail(run, exit_code or 1, **failure)
    sys.exit(exit_code)


def _point(run: Run) -> dict[str, str]:
    """A benchmark alternates its points within one attempt, so only the variables say which this is."""
    spec = run.intent["spec"]
    names = Matrix(spec["matrix"]).names() if "matrix" in spec else ()
    return {name: value for name, value in os.environ.items() if name in names}


def _staged(run: Run, key: Literal["script", "config"]) -> str:
    """The file keeps its name, which SystemDS puts into its messages."""
    spec = run.intent["spec"]
    path = run.path / f"dml-{key}" / os.path.basename(spec["dml"][key])
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(variables.as_bytes(spec["_files"][f"dml.{key}"]))
    return str(path)


def _relay(argv: list[str]) -> tuple[int, str]:
    """Run a program, and return its exit code and the end of its output."""
    kept = b""
    with subprocess.Popen(list(map(variables.as_bytes, argv)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as jvm:
        fd = known(jvm.stdout).fileno()
        for output in iter(lambda: os.read(fd, 65536), b""):
            sys.stdout.buffer.write(output)
            sys.stdout.buffer.flush()
            kept = kept[-_KEPT_BYTES:] + output
    return jvm.returncode if jvm.returncode >= 0 else 128 - jvm.returncode, kept.decode(errors="replace")


def _fail(run: Run, exit_code: int, message: str, reason: Reason = "error") -> NoReturn:
    files.replace(run.cause_file(int(os.environ["JOB_ATTEMPT"])), Cause(reason=reason, message=message))
    sys.exit(exit_code)
