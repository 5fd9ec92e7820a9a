"""Submit once: a call may be repeated, raced or killed at any moment, and the job still runs once."""

from __future__ import annotations

import time
from typing import List, Tuple

from .._backends.base import Backend
from .._environments.registry import environments_of
from .._job import memory, states
from .._job.errors import Conflict, TooFewGpus, Unavailable, Unreachable
from .._job.fingerprint import describe, fingerprint
from .._job.messages import Diff, SubmitReply, SubmitRequest, Ticket
from .._job.repeat import decide
from .._job.types import Record, Spec
from .._machine import login
from .._programs.registry import program_of
from .._store import amendment, job_dir, project, removing
from .._store.files import UnreadableRecord
from .._store.record import record_of
from .._store.store import Run, Store, StoredJob
from . import aliases, attachments, environments, folders, intent, metrics, migration, payload, resent, sizing
from .amending import amend
from .changes import compare, conflict_with
from .dependencies import with_references
from .sending import add_gang_key, carry_out, check_available
from .settle import history, is_being_submitted, prevent_start, settle
from .unfingerprinted import check_environment, inventory_warning

# The job's runs from oldest to newest, each with its record.
_Known = List[Tuple[Run, Record]]
_RIVAL_TIMEOUT = 600
# How long a submit that has moved on to the next target may take to show there.
_PASSING_TIMEOUT = 120


def submit(backend: Backend, store: Store, request: SubmitRequest) -> SubmitReply:
    intent.check_home(request)
    request["spec"] = with_references(backend, store, request)
    spec, is_check = request["spec"], request["check"]
    job = store.job(request["target_folder"], spec["name"])
    locate = payload.runtime_path if is_check else payload.install_runtime
    request["runtime_path"] = str(locate(store, request["runtime"]))
    after = describe(spec, request["snapshot"])
    while True:
        # The number is taken before the history, so that a run which appears in between wins the race for it.
        request["last_number"] = _last_number(job)
        history_here = history(backend, job)
        records = [record for _, record in history_here]
        if records and records[-1]["run_number"] > request["last_number"]:
            continue  # Its submit may yet be refused or killed, and then there is nothing to attach to.
        known = _with_other_names(backend, job, history_here)
        readable = [(run, record) for run, record in known if record["fingerprint"]]
        for index, (run, record) in enumerate(readable):
            if resent.is_answered_by(run, record, request):
                ticket = _ticket(run, record, known, request)
                diff: Diff = {"before": "", "after": after}
                comparison = compare(run, readable[:index], is_sent=True)
                ticket["record"] = {**record, "changed": True}
                return {**ticket, "comparison": comparison, "action": "start", "diff": diff}
        request["again"] = request["again"] and not resent.has_rival_run_it(readable, request)
        action, about = _decided(backend, job, known, request)
        before = _described(about[0]) if about else ""
        diff = {"before": before, "after": after}
        if about and action == "conflict" and before == after:
            raise Conflict(
                f"{job.name} is active (run {about[0].number}), in another JOB_DIR than the one that this job is to "
                f"resume in. Cancel it with `jobyard cancel {job.name}`, and submit again."
            )
        if about and action == "conflict":
            raise conflict_with(about[0], spec, request["snapshot"])
        if about and action in ("attach", "done"):
            return {**_take_up(backend, *about, known, request), "comparison": None, "action": action, "diff": diff}
        if not request["may_start"]:
            raise Conflict(f"{job.name} is active on other hosts than this job would use. Cancel it, or wait for it.")
        if request.get("may_pass_on"):
            _follow_rival(job, request["seen_launches"])
        if _needs_login(backend, spec):
            login.capture(request["site"], request["host"])
            backend.after_login(store, request)
        try:
            run = _next_run(backend, job, records, readable, request)
            comparison = compare(run, readable)
        except UnreadableRecord:
            if _are_all_there(known):
                raise
            continue
        if is_check:
            record = record_of(run, {"state": "pending", "message": f"would start run {run.number}"})
            record = {**record, "changed": True, "request": backend.request(run)}
            warning = "\n".join(backend.warnings(run))
            return {"comparison": comparison, "record": record, "action": action, "diff": diff, "warning": warning}
        if _wins(backend, run, known):
            with login.umask():
                warning = carry_out(backend, run, request, replace=action == "replace")
            warning = f"{warning}\n{job_dir.dangling_links(run.intent)}".strip()
            ticket = _ticket(run, {**record_of(run), "changed": True}, known, request)
            return {**ticket, "comparison": comparison, "action": action, "diff": diff, "warning": warning}


def _with_other_names(backend: Backend, job: StoredJob, history_here: _Known) -> _Known:
    """The job's runs under all the names of this host, once none of them is in the middle of its submit."""
    record_at = dict(history_here)
    own, others = list(record_at), aliases.runs_under_other_names(backend, job)
    for other in {run.job.target_folder: run.job for run in others}.values():
        _last_number(other)
    record_at.update(zip(others, settle(backend, others)))
    return [(run, record_at[run]) for run in (aliases.in_order(own, others) if others else own)]


def _decided(
    backend: Backend, job: StoredJob, known: _Known, request: SubmitRequest
) -> tuple[str, tuple[Run, Record] | None]:
    """The action, and the run that it is about. Raises Conflict if the name or the run is not this job's to take."""
    spec = request["spec"]
    own = fingerprint(spec, request["snapshot"])
    comparable = migration.as_of_today(job, request, [record for _, record in known])
    folder = folders.named_by(spec, [run for run, record in known if record["fingerprint"]])
    if folder:  # The same job in another JOB_DIR is not what was asked for.
        comparable = [
            {**record, "fingerprint": ""} if record["fingerprint"] and run.intent["dir"] != folder else record
            for (run, _), record in zip(known, comparable)
        ]
    action, number = decide(comparable, own, spec["if_active"], request["again"])
    # An earlier release counted the runs under each of a host's names apart.
    numbered = [pair for pair in reversed(known) if pair[0].number == number]
    about = max(
        numbered, key=lambda pair: (pair[1]["fingerprint"] == own, pair[1]["state"] not in states.FINAL), default=None
    )
    only_looks = action == "done" or (action == "attach" and about and not amendment.changes(about[0], spec))
    if not only_looks and not request.get("is_retry"):
        owners = [project.owner_of(run for run, _ in reversed(known)), *request.get("seen_projects", ())]
        project.guard(spec["name"], spec.get("_project"), owners)
    if backend.passes_environment and about and action in ("attach", "done"):
        check_environment(about[0], request)
    elif backend.passes_environment and not request["again"]:
        base_fingerprints = migration.base_fingerprints(job, request)
        alike = [run for run, record in known if record["fingerprint"] and run.base_fingerprint in base_fingerprints]
        for run in alike[-1:]:
            check_environment(run, request)
    return action, about


def _take_up(backend: Backend, run: Run, record: Record, known: _Known, request: SubmitRequest) -> Ticket:
    """Answer with a run that is active or has succeeded."""
    is_done = record["state"] in states.FINAL
    notice = "" if is_done else amend(backend, run, request["spec"], request["check"])
    warning = inventory_warning(run, request["site"]) if is_done else _hook_warning(run, request["spec"])
    if metrics.apply_field(run, request["spec"], request["check"]):
        record = settle(backend, [run])[0]
    ticket = _ticket(run, record, known, request)
    if run.job.target_folder != request["target_folder"]:
        record = aliases.as_known_here(record, run, request["host"])
    return {**ticket, "record": {**record, "changed": bool(notice)}, "notice": notice, "warning": warning}


def _hook_warning(run: Run, spec: Spec) -> str:
    """Or the user would wait for a message that never comes."""
    if spec.get("hooks", {}).get("on_end") == run.intent["spec"].get("hooks", {}).get("on_end"):
        return ""
    return f"hooks.on_end has changed, but run {run.number} keeps what it was submitted with."


def _needs_login(backend: Backend, spec: Spec) -> bool:
    """Where a job inherits nothing from the target, its hooks, builds and program's estimate still run there."""
    has_hooks = {"before_submit", "after_submit", "on_end"} & set(spec.get("hooks", ()))
    is_estimated = memory.is_auto(spec) and program_of(spec).estimates_memory
    return backend.passes_environment or bool(has_hooks or environments_of(spec)) or is_estimated


def _next_run(backend: Backend, job: StoredJob, records: list[Record], readable: _Known, request: SubmitRequest) -> Run:
    """With all of its intent, which is not published yet."""
    spec = request["spec"]
    run = intent.draft(job, request, records, readable)
    if environments_of(spec):
        run.intent["environments"] = environments.for_new_run(job.store, run.intent, request)
    _plan(backend, run, records, request)
    if not request["check"]:
        payload.install_snapshot(job.store, request["snapshot"], request.get("archive"))
        attachments.source_for(job, run.intent, request)
    if program_of(spec).assigns_hosts:  # Only now, since a call that lacks its snapshot is made again.
        program_of(spec).assign_hosts(run, request, records)
    return run


def _are_all_there(known: _Known) -> bool:
    """A removal may take earlier runs at any moment."""
    return all(run.has("intent") for run, _ in known)


def _plan(backend: Backend, run: Run, records: list[Record], request: SubmitRequest) -> None:
    try:
        changes = backend.plan(run)
    except TooFewGpus as error:
        if request.get("may_pass_on"):
            raise Unavailable(str(error)) from None
        raise
    run.intent = {**run.intent, **changes}
    metrics.check_own_files(run, run.intent["spec"])
    if memory.is_auto(run.intent["spec"]):
        try:
            run.intent["memory"] = sizing.plan(backend, run, records, request.get("archive"))
        except Unavailable as error:
            run.intent["unavailable"] = str(error)
    if request["check"]:
        check_available(run)


def _last_number(job: StoredJob) -> int:
    """Give the highest run number, once that run is no longer in the middle of its submit, nor the job of a removal."""
    deadline = time.monotonic() + _RIVAL_TIMEOUT
    while True:
        last = job.runs()[-1:]
        if not any(map(is_being_submitted, last)) and not removing.is_under_way(job):
            return max([job.removed_up_to(), *(run.number for run in last)])
        if time.monotonic() > deadline:
            raise Unreachable(f"Another submit or a removal of {job.name} has taken {_RIVAL_TIMEOUT // 60} minutes.")
        time.sleep(0.1)


def _follow_rival(job: StoredJob, seen_launches: list[str]) -> None:
    """A scheduler may come back just after a rival has given up on it. Both must go on, to meet at the next target."""
    for run in job.runs()[-1:]:
        outcome = run.read("outcome")
        if not outcome or not outcome.get("passed_on") or run.intent["launch"] in seen_launches:
            continue
        if time.time() - (run.path / "outcome.json").stat().st_mtime < _PASSING_TIMEOUT:
            raise Unavailable(f"A moment ago, another submit moved on to the next target: {outcome['message']}")


def _described(run: Run) -> str:
    try:
        return describe(run.intent["spec"], run.intent["snapshot"])
    except Unreachable:  # A damaged run that was cancelled by force.
        return ""


def _wins(backend: Backend, run: Run, known: _Known) -> bool:
    if not run.publish("intent", run.intent):
        return False
    if run.number <= run.job.removed_up_to():  # The number came, went and was removed while we looked away.
        prevent_start(backend, run, states.withdrawn("its number had been used"))
        return False
    # In this order, since a removal takes its marker away last.
    if removing.is_under_way(run.job) or not _are_all_there(known):
        prevent_start(backend, run, states.withdrawn("the runs before it were being removed"))
        return False
    if aliases.has_lost_race(backend, run, [each for each, _ in known]):
        prevent_start(backend, run, states.withdrawn("it was submitted under another name of this host"))
        return False
    return True


def _ticket(run: Run, record: Record, known: _Known, request: SubmitRequest) -> Ticket:
    ticket: Ticket = {"record": record, "run_path": str(run.path), "runtime_path": request["runtime_path"]}
    if not request["check"] and (unread := metrics.unread(run, record, request["spec"])):
        ticket["unread_metrics"] = unread
    receipt = run.read("receipt")
    if request["check"] or not receipt or not receipt.get("port") or record["state"] != "pending":
        return ticket
    if not record["changed"]:
        add_gang_key(run, request)
    ticket["known_keys"] = [run.intent["key"], *(each["key"] for _, each in known[-100:])]
    return {**ticket, "intent": run.intent, "port": receipt["port"], "listens_on": receipt.get("listens_on")}
