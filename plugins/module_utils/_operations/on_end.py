"""hooks.on_end: whoever first finds that a run has ended claims the hook, and runs it in the background."""

from __future__ import annotations

import contextlib
import os
import signal
import time
from collections.abc import Iterable
from functools import partial

from .._job.types import Holder, HookRecord, Outcome
from .._machine import login, processes
from .._store import files, job_dir
from .._store.end_hook import CLAIM, LOG, OWED, RESULT, Owed, is_due_here, record_of_hook
from .._store.store import Run
from .background import leave_behind

# The runs whose hooks this process has tried to claim.
started: list[Run] = []


def prepare(run: Run, secrets: dict[str, str]) -> None:
    """At the submit, since a run may end without ever having started, and the hook may be a shipped script."""
    if is_due_here(run):
        job_dir.create(run.intent)
        job_dir.fill_unless_in_use(run)
        own = login.in_effect()
        variables = {name: value for name, value in own.variables.items() if name != processes.MARKER}
        with contextlib.suppress(FileNotFoundError):  # The run has ended meanwhile, which deletes a draft.
            run.publish(OWED, Owed(secrets=secrets, variables=variables, umask=own.umask, limits=own.limits))


def start(runs: Iterable[Run]) -> None:
    """Start the hooks that are due. One that cannot be claimed now, as on a full disk, is left to the next caller."""
    for run in runs:
        with contextlib.suppress(files.UnreadableRecord, OSError):
            outcome = run.read("outcome") if is_due_here(run) else None
            owed = run.read(OWED, Owed) if outcome else None
            if not outcome or not owed:
                continue
            if not outcome.get("withdrawn") and not run.has(CLAIM):
                leave_behind(run, partial(_carry_out, run, outcome, owed), partial(_claim, run))
                started.append(run)
            if outcome.get("withdrawn") or run.has(CLAIM):
                (run.path / f"{OWED}.json").unlink()


def wait_for(runs: Iterable[Run]) -> None:
    """Until those of their hooks that are running have ended."""
    for run in runs:
        with contextlib.suppress(files.UnreadableRecord):
            while run.has(CLAIM) and record_of_hook(run)["state"] == "running":
                time.sleep(0.1)


def _claim(run: Run) -> bool:
    # At a limit or a cancel, a scheduler sends TERM to all that a job has left, and the hook is for just such ends.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        return files.publish(run.path / f"{CLAIM}.json", Holder(process=processes.identity(os.getpid())))
    except OSError:
        return False


def _carry_out(run: Run, outcome: Outcome, owed: Owed) -> None:
    from .._machine.login_shell import Login  # Every supervisor would pay for the imports.
    from .hooks import call_hook

    login.adopt(Login(owed["variables"], owed["umask"], {int(key): pair for key, pair in owed["limits"].items()}))
    exit_code = outcome.get("exit_code")
    variables = {
        "JOB_STATE": outcome["state"],
        "JOB_REASON": outcome.get("reason") or "",
        "JOB_EXIT_CODE": "" if exit_code is None else str(exit_code),
    }
    if not job_dir.starting_folder(run.intent).is_dir():  # A predecessor that has failed was to make it.
        run.intent = {**run.intent, "working_folder": run.intent["job_dir"]}
    problem, output = call_hook(run, "on_end", owed["secrets"], variables, run.intent["site"]["timeouts"]["on_end"])
    with contextlib.suppress(OSError), open(run.path / LOG, "wb", opener=files.open_private) as log:
        log.write(output)
    result: HookRecord = {"state": "failed" if problem else "succeeded", "message": problem or ""}
    files.publish(run.path / f"{RESULT}.json", result)
