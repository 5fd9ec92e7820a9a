"""Why a job failed on Slurm's nodes. A node that cannot write to the store cannot say so there.

A second job, which needs no shared folder and no Python, therefore answers with its exit code.
"""

from __future__ import annotations

import contextlib
import shlex
import time
from pathlib import Path
from typing import NamedTuple

from ..._doctor.findings import failed
from ..._job.errors import JobError
from ..._job.messages import Finding
from ..._job.types import Receipt
from ..._store.store import Run
from .batch import Batch
from .commands import Commands, on_cluster
from .options import as_arguments
from .queue import squeue

# Set in every answer, and in none of Slurm's own exit codes. Each lower bit stands for one check.
_ANSWERED = 64
_DEPARTURE_TIMEOUT = 60
_IS_NEW_ENOUGH = "import sys; sys.exit(sys.version_info < (3, 8))"


class _Check(NamedTuple):
    script: str
    problem: str
    mend: str


def faults(run: Run, timeout: float) -> Finding | None:
    """None if the node is in order, or could not be asked."""
    checks, commands = _checks(run), Commands(run.intent["site"])
    lines = [f"{{ {check.script}; }} || code=$((code + {1 << bit}))" for bit, check in enumerate(checks)]
    try:
        node, code = _run_beside(run, commands, "\n".join([f"code={_ANSWERED}", *lines, "exit $code"]), timeout)
    except JobError:
        return None
    if not _ANSWERED < code < 2 * _ANSWERED:
        return None
    found = [check for bit, check in enumerate(checks) if code >> bit & 1]
    problems = "; ".join(check.problem for check in found)
    return failed("job", f"on the node {node}, {problems}", " ".join(dict.fromkeys(check.mend for check in found)))


def _checks(run: Run) -> list[_Check]:
    intent, checks = run.intent, []
    folders = [("home", run.job.store.path, run.path)]
    if intent["site"].get("data"):
        folders.append(("data", Path(intent["data_root"]), Path(intent["job_dir"])))
    for name, top, folder in folders:
        # The folder alone proves nothing, since the first job may have made one on the node's own disk.
        mark = folder / "written-on-the-target"
        mark.touch()
        quoted = shlex.quote(str(mark))
        mend = f"Set jobyard_{name} to a folder that the nodes share and may write to, such as one under /scratch."
        checks += [
            _Check(f"[ -e {quoted} ]", f"{top} is missing, or is not the folder that this host has", mend),
            _Check(f"[ ! -e {quoted} ] || echo | tee {quoted}", f"{top} cannot be written", mend),
        ]
    python = shlex.quote(intent["python"])
    mend = "Set jobyard_python to Python 3.8 or later on the nodes."
    starts = f"{python} -IS -c {shlex.quote(_IS_NEW_ENOUGH)}"
    return [
        *checks,
        _Check(f"command -v {python}", f"{intent['python']} is missing", mend),
        _Check(f"! command -v {python} || {starts}", f"{intent['python']} does not start as Python 3.8 or later", mend),
    ]


def _run_beside(run: Run, commands: Commands, script: str, timeout: float) -> tuple[str, int]:
    """Run a script where the run was, and return that node and the exit code. The code is 0 if it did not run."""
    first = run.read("receipt")
    options = {name: value for name, value in Batch(run).options.items() if name not in ("array", "error", "nodes")}
    options.update(output="/dev/null", chdir="/", parsable=True, wrap=script)
    node = _field(commands, first, "BatchHost") if first else ""
    if node not in ("", "n/a"):
        options["nodelist"] = node
    arguments = as_arguments(options)
    second = commands.sbatch(arguments, Path("/"))
    try:
        _await_end(commands, second, timeout)
        status = _field(commands, second, "exit_code")
        return _field(commands, second, "BatchHost"), int(status) >> 8 if status.isdecimal() else 0
    finally:
        commands.scancel([second["native_id"]], second["cluster"])


def _field(commands: Commands, receipt: Receipt, name: str) -> str:
    argv = ["squeue", "--noheader", "--all", "--states=all", f"--jobs={receipt['native_id']}", f"--Format={name}:"]
    return "".join(commands.ask(*argv, *on_cluster(receipt["cluster"])).split()[-1:])


def await_departure(run: Run) -> None:
    """A job has its outcome a moment before it ends, and NFS keeps the folder of a file that is open."""
    receipt = run.read("receipt")
    if receipt:
        with contextlib.suppress(JobError):
            _await_end(Commands(run.intent["site"]), receipt, _DEPARTURE_TIMEOUT)


def _await_end(commands: Commands, receipt: Receipt, timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        if not any(job.is_live for job in squeue(commands, receipt["cluster"], receipt["native_id"]).values()):
            return
        time.sleep(2)
