"""The rank of a `dml` job. It runs SystemDS, and fails when the script has."""

from __future__ import annotations

import os
import subprocess
import sys
from typing import NoReturn

from .._job import files
from .._job.blocks import settings_of
from .._job.store import Run, run_at
from .._job.units import mebibytes
from .._programs import dml, variables

_KEPT_BYTES = 1 << 20


def run(run_path: str) -> NoReturn:
    run = run_at(run_path)
    settings = settings_of(run.intent, "dml")
    home = os.path.expanduser(settings.get("home") or os.environ.get("SYSTEMDS_ROOT", ""))
    if not os.path.isfile(f"{home}/SystemDS.jar"):
        where = f"{home} has no SystemDS.jar" if home else "SystemDS was not found"
        _fail(run, 127, message=f"{where}. Give its folder as dml.home, or as home in jobyard_dml.")
    java = os.path.join(os.environ["JAVA_HOME"], "bin/java") if os.environ.get("JAVA_HOME") else "java"
    heap = dml.heap_within(mebibytes(run.intent["spec"]["resources"]["memory"]))
    config = _staged(run, "config") if "config" in settings else None
    argv = dml.command(java, home, heap, _staged(run, "script"), config, settings.get("args", {}))
    try:
        exit_code, output = _relay(argv)
    except OSError as error:
        _fail(run, 127, message=f"{java} cannot be started: {error.strerror}. Set JAVA_HOME or PATH in setup.")
    failure = dml.failure(exit_code, output, heap)
    if failure:
        _fail(run, exit_code or 1, **failure)
    sys.exit(exit_code)


def _staged(run: Run, key: str) -> str:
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
        assert jvm.stdout is not None
        fd = jvm.stdout.fileno()
        for output in iter(lambda: os.read(fd, 65536), b""):
            sys.stdout.buffer.write(output)
            sys.stdout.buffer.flush()
            kept = kept[-_KEPT_BYTES:] + output
    return jvm.returncode if jvm.returncode >= 0 else 128 - jvm.returncode, kept.decode(errors="replace")


def _fail(run: Run, exit_code: int, message: str, reason: str = "error") -> NoReturn:
    files.replace(run.cause_file(int(os.environ["JOB_ATTEMPT"])), {"reason": reason, "message": message})
    sys.exit(exit_code)
