"""Finding out where runs stand, and writing the outcome of those that ended without one."""

from __future__ import annotations

import contextlib
import time

from .._backends.base import Backend
from .._job import states
from .._job.errors import Unreachable
from .._job.types import Holder, Outcome, Receipt, Record, Status
from .._machine import processes
from .._store import after
from .._store.files import UnreadableRecord
from .._store.record import counts, record_of
from .._store.store import Run, StoredJob
from . import on_end

# How long a submit by another machine, whose processes cannot be seen, counts as still under way.
_SUBMIT_TIMEOUT = 300


def settle(backend: Backend, runs: list[Run], with_predecessors: bool = True) -> list[Record]:
    """Return the runs' records, with one question to the back end for all of them and those that they wait for."""
    concerned = after.closure(runs, after.awaited) if with_predecessors else runs
    statuses = _statuses(backend, concerned)
    end_hopeless(backend, concerned)
    on_end.start(concerned)
    return [record_of(run, _with_cause(run, statuses.get(run))) for run in runs]


def end_hopeless(backend: Backend, runs: list[Run]) -> None:
    """Fail those of the runs, given predecessors first, that come after one that did not succeed."""
    ended = []
    for run in runs:
        failure = after.failure(run)
        if failure:
            run.finish(failure)
            ended.append(run)
    for run in reversed(ended):  # Or the end of one would release the next.
        if run.has("receipt"):
            backend.cancel(run, force=False)
    on_end.start(ended)


def _with_cause(run: Run, status: Status | None) -> Status | None:
    awaited = after.awaited(run) if not status or status["state"] == "pending" else []
    return {"state": "pending", "message": after.waiting_message(awaited)} if awaited else status


def _statuses(backend: Backend, runs: list[Run]) -> dict[Run, Status | None]:
    statuses: dict[Run, Status | None] = {}
    submitted = []
    for run in runs:
        try:
            if not run.has("outcome") and _has_receipt(backend, run):
                submitted.append(run)
        except (Unreachable, OSError) as error:
            statuses[run] = {"state": "unknown", "message": str(error)}
    for run, status in zip(submitted, backend.poll(submitted) if submitted else []):
        statuses[run] = status
        if status and status["state"] in states.FINAL:
            # If the disk is full, the status still shows, and is written the next time. Damage shows in the record.
            with contextlib.suppress(OSError, UnreadableRecord):
                statuses[run] = outcome = _best_known(run, status)
                run.finish(outcome)
    return statuses


def history(backend: Backend, job: StoredJob) -> list[tuple[Run, Record]]:
    runs = job.runs()
    return [(run, record) for run, record in zip(runs, settle(backend, runs)) if counts(run)]


def current_runs(job: StoredJob) -> list[Run]:
    """The job's latest run, after any that are active ahead of it."""
    found: list[Run] = []
    all_have_ended = False
    for run in job.latest_first():
        # One that was killed just before a queued run started still needs its outcome, while the scheduler knows it.
        if not run.has("outcome") or (not found and counts(run)):
            found.append(run)
        elif all_have_ended:
            break
        all_have_ended = all_have_ended or bool(found and _has_started(run))
    return found[::-1]


def _has_started(run: Run) -> bool:
    """A run starts only once all before it have ended."""
    try:
        return run.attempt(1).has("start") or bool(run.intent.get("tasks") and run.task_at(0).attempt(1).has("start"))
    except UnreadableRecord:
        return False


def is_being_submitted(run: Run) -> bool:
    if run.has("receipt") or run.has("outcome") or run.has("holder"):
        return False
    alive = processes.is_alive(run.intent["submitter"])
    return time.time() - (run.path / "intent.json").stat().st_mtime < _SUBMIT_TIMEOUT if alive is None else alive


def _is_held(run: Run) -> bool:
    """Say whether a process on the target waits to send the run, or is sending it."""
    holder = None if run.has("receipt") else run.read("holder", Holder)
    alive = processes.is_alive(holder["process"]) if holder else False
    if holder and alive is None:
        raise Unreachable(f"it waits on {holder['process']['machine']}, whose processes are not seen here")
    return bool(alive)


def prevent_start(backend: Backend, run: Run, outcome: Outcome) -> Receipt | None:
    """End a run by taking its first claim, after which nothing of it can start.

    If a supervisor was first, the run goes on, and its receipt is returned.
    """
    receipt = backend.take_claim(run).get("receipt")
    if not receipt:
        run.finish(outcome)
    return receipt


def _has_receipt(backend: Backend, run: Run) -> bool:
    """Make up for a receipt that a killed submitter did not write. Raises if the run's files cannot be read."""
    if is_being_submitted(run) or _is_held(run):
        return False
    claim = run.attempt(1).read("claim") or {}
    if run.intent and not run.read("receipt"):
        what = f"the process that held it died{run.last_words()}" if run.has("holder") else "the submit was interrupted"
        interrupted = states.failed("lost", f"{what}, and nothing ran")
        receipt = claim.get("receipt") or backend.find(run) or prevent_start(backend, run, interrupted)
        if not receipt:
            return False
        run.publish("receipt", receipt)
    return True


def _best_known(run: Run, status: Status) -> Outcome:
    """Prefer the last attempt's own word, if the supervisor lived to write that but not the run's."""
    attempts = run.attempts()
    last = attempts[-1].read("outcome") if attempts else None
    return last if last and not run.earns_attempt(run.attempt_outcomes()) else status
