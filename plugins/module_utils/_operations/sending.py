"""Taking a published run through its hooks to its back end."""

from __future__ import annotations

import contextlib
from functools import partial

from .._backends.base import Backend, Refused
from .._job import states
from .._job.errors import JobError, SnapshotNeeded, Unavailable, Unreachable
from .._job.messages import StartRequest, SubmitRequest
from .._job.types import Outcome, Receipt
from .._machine import logind
from .._store import inputs, job_dir
from .._store.after import announce, awaited, failure
from .._store.store import Run
from . import attachments, end_watcher, environments, on_end, payload, queueing
from .hooks import run_hook
from .replacing import replace_earlier
from .settle import prevent_start


def carry_out(backend: Backend, run: Run, request: SubmitRequest, replace: bool) -> str:
    """Take a published run through its hooks to the back end. Returns the warnings, which may be none."""
    try:
        return _carry_out(backend, run, request, replace)
    finally:
        on_end.start([run])  # It may have ended, or been withdrawn, without a supervisor.
        end_watcher.leave(backend, run)


def _carry_out(backend: Backend, run: Run, request: SubmitRequest, replace: bool) -> str:
    announce(run)
    hopeless = failure(run)
    if hopeless:
        with contextlib.suppress(JobError, OSError):  # The record says so if the hook cannot run.
            on_end.prepare(run, request["secrets"])
        run.finish(hopeless)
        return ""
    has_work = not run.has_tasks or run.intent["tasks"]
    try:
        check_available(run)
        secure_snapshot(run, request)
        environments.secure(run, request["host"])
        job_dir.create(run.intent)
        environments.pin(run.intent)
        if {"before_submit", "after_submit"} & set(run.intent["spec"].get("hooks", ())):
            job_dir.fill_unless_in_use(run)
        on_end.prepare(run, request["secrets"])
        problem = run_hook(run, "before_submit", request["secrets"]) if has_work else None
        if problem:
            raise Refused(problem)
        # The process that holds or watches a run stays behind on this host, as a supervisor does.
        stays_behind = _held_by(backend, run, [] if replace else run.ahead()) or end_watcher.is_needed(backend, run)
        if stays_behind and (refusal := logind.refusal(request["host"])):
            raise Refused(refusal)
        if replace:
            replace_earlier(backend, run, request)
        held_by = _held_by(backend, run, run.ahead())
        if held_by:
            backend.request(run)  # What the scheduler would refuse is better refused now.
    except (JobError, OSError, SnapshotNeeded) as error:
        prevent_start(backend, run, _unsent(run, error, request))
        raise
    if not has_work:
        run.finish(states.succeeded())
        return ""
    if held_by:
        queueing.hold(backend, run, held_by, partial(_deliver, backend, run, request))
        return "\n".join(backend.warnings(run))
    return _deliver(backend, run, request)


def _held_by(backend: Backend, run: Run, ahead: list[Run]) -> list[Run]:
    others = [*awaited(run), *ahead]
    needs_holding = run.intent["is_unsettled"] and backend.needs_holding(run)
    return others if needs_holding or not backend.can_wait_for(others) else []


def secure_snapshot(run: Run, request: StartRequest) -> None:
    """Until the intent was published, a removal could take the snapshot, and the attachment had no folder."""
    payload.install_snapshot(run.job.store, run.intent["snapshot"], request.get("archive"))
    attachments.store(run, request)


def _deliver(backend: Backend, run: Run, request: StartRequest) -> str:
    receipt = send(backend, run, request)
    problem = run_hook(run, "after_submit", request["secrets"], JOB_NATIVE_ID=receipt["native_id"])
    return "\n".join(filter(None, [*backend.warnings(run), problem]))


def send(backend: Backend, run: Run, request: StartRequest) -> Receipt:
    try:
        if not awaited(run):
            inputs.settle(run)
        if request["secrets"]:
            run.keep_secrets(request["secrets"])
        add_gang_key(run, request)
        receipt = backend.submit(run)
    except JobError as error:
        if isinstance(error, Unavailable) and run.has("holder"):  # The holder tries again.
            raise
        # Taking the claim settles even an unclear submit: whatever the scheduler still starts will exit at once.
        late = prevent_start(backend, run, _unsent(run, error, request))
        if not late:
            raise
        if not late["native_id"]:  # Without a supervisor, nothing stops it. It stays unknown until it is found.
            run.publish("receipt", late)
            raise
        receipt = late
    run.publish("receipt", receipt)
    return receipt


def _unsent(run: Run, error: Exception, request: StartRequest) -> Outcome:
    if run.has("holder"):  # Nobody is there to be told, so it has to show in the record.
        return states.failed("lost" if isinstance(error, Unreachable) else "error", f"it could not be sent: {error}")
    outcome = states.withdrawn(str(error))
    if isinstance(error, Unavailable) and request.get("may_pass_on"):
        outcome["passed_on"] = True
    return outcome


def add_gang_key(run: Run, request: StartRequest) -> None:
    if len(run.intent["gang"].get("hosts", [])) != 1:  # A scheduler has yet to say how many the run gets.
        run.add_gang_key(request["gang_key"])
    if run.has("outcome"):  # It ended just now, and has cleared up before we wrote.
        run.forget_secrets()


def check_available(run: Run) -> None:
    """A scheduler that was away for the plan is reported once the run is published, where a rival submit can see it."""
    if "unavailable" in run.intent:
        raise Unavailable(run.intent["unavailable"])
