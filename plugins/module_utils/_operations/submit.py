"""Submit once: a call may be repeated, raced or killed at any moment, and the job still runs once."""

from __future__ import annotations

import time
from functools import partial
from pathlib import Path
from typing import Any, Dict, List, Tuple

from .._backends.base import Backend, Refused
from .._backends.slurm import login_cache
from .._job import memory, states
from .._job.errors import Conflict, JobError, SnapshotNeeded, Unavailable, Unreachable
from .._job.fingerprint import describe, difference, fingerprint
from .._job.repeat import decide
from .._machine import login, logind
from .._store import amendment, inputs, job_dir, project, removing
from .._store.after import announce, awaited, failure
from .._store.data_root import data_root_of, refuse_variable
from .._store.record import record_of
from .._store.store import Run, Store, StoredJob
from . import aliases, intent, migration, payload, queueing, round_robin, sizing
from .amending import amend
from .cancel import cancel_runs
from .dependencies import with_references
from .hooks import run_hook
from .replacing import check_python, replace_earlier
from .settle import history, is_being_submitted, prevent_start, settle
from .unfingerprinted import check_environment, inventory_warning

# The job's runs from oldest to newest, each with its record.
_Known = List[Tuple[Run, Dict[str, Any]]]
_RIVAL_TIMEOUT = 600
# How long a submit that has moved on to the next target may take to show there.
_PASSING_TIMEOUT = 120


def submit(backend: Backend, store: Store, request: dict[str, Any]) -> dict[str, Any]:
    _check_home(request)
    request["spec"] = with_references(backend, store, request)
    spec, is_check = request["spec"], request["check"]
    job = store.job(request["target_folder"], spec["name"])
    locate = payload.runtime_path if is_check else payload.install_runtime
    request["runtime_path"] = str(locate(store, request["runtime"]))
    after = describe(spec, request["snapshot"])
    while True:
        # The number is taken before the history, so that a run which appears in between wins the race for it.
        request["last_number"] = _last_number(job)
        records = history(backend, job)
        if records and records[-1]["run_number"] > request["last_number"]:
            continue  # Its submit may yet be refused or killed, and then there is nothing to attach to.
        known = _with_other_names(backend, job, records)
        earlier = [run for run, record in known if record["fingerprint"]]
        for run, record in known[-1:]:
            if run in earlier and _is_of_this_request(run, request):
                ticket = _ticket(run, record, known, request)
                diff = {"before": "", "after": after}
                return {**ticket, "action": "start", "diff": diff, "record": {**record, "changed": True}}
        action, about = _decided(backend, job, known, request)
        before = _described(about[0]) if about else ""
        reply: dict[str, Any] = {"action": action, "diff": {"before": before, "after": after}}
        if about and action == "conflict":
            raise Conflict(
                f"{job.name} is active (run {about[0].number}), and this job differs from it:\n"
                f"{difference(before, after)}\nCancel it, or set if_active to queue or replace."
            )
        if about and action in ("attach", "done"):
            return {**reply, **_take_up(backend, *about, known, request)}
        if not request["may_start"]:
            raise Conflict(f"{job.name} is active on other hosts than this job would use. Cancel it, or wait for it.")
        if request.get("may_pass_on"):
            _follow_rival(job, request["seen_launches"])
        if _needs_login(backend, spec):
            login.capture(request["site"], request["host"])
            login_cache.refresh(backend, store, request)
        run = intent.draft(job, request, records, earlier)
        _plan(backend, run, records, request)
        if not is_check:
            payload.install_snapshot(store, request["snapshot"], request.get("archive"))
        if request.get("deal"):  # Only now, since a call that lacks its snapshot is made again.
            round_robin.assign_hosts(run, request, records)
        if is_check:
            record = record_of(run, {"state": "pending", "message": f"would start run {run.number}"})
            record = {**record, "changed": True, "request": backend.request(run)}
            return {**reply, "record": record, "warning": "\n".join(backend.warnings(run))}
        if _wins(backend, run, known):
            with login.umask():
                warning = _carry_out(backend, run, request, replace=action == "replace")
            warning = f"{warning}\n{job_dir.dangling_links(run.intent)}".strip()
            return {**reply, **_ticket(run, {**record_of(run), "changed": True}, known, request), "warning": warning}


def _is_of_this_request(run: Run, request: dict[str, Any]) -> bool:
    """The controller repeats a request whose answer was lost. That starts no second run, even with `again`."""
    is_sent = run.has("receipt") or run.has("holder")
    return bool(is_sent and request.get("launch") and run.intent["launch"] == request["launch"])


def _with_other_names(backend: Backend, job: StoredJob, records: list[dict[str, Any]]) -> _Known:
    """The job's runs under all the names of this host, once none of them is in the middle of its submit."""
    record_at = {job.run(record["run_number"]): record for record in records}
    own, others = list(record_at), aliases.runs_under_other_names(backend, job)
    for other in {run.job.target_folder: run.job for run in others}.values():
        _last_number(other)
    record_at.update(zip(others, settle(backend, others)))
    return [(run, record_at[run]) for run in (aliases.in_order(own, others) if others else own)]


def _decided(
    backend: Backend, job: StoredJob, known: _Known, request: dict[str, Any]
) -> tuple[str, tuple[Run, dict[str, Any]] | None]:
    """The action, and the run that it is about. Raises Conflict if the name or the run is not this job's to take."""
    spec = request["spec"]
    own = fingerprint(spec, request["snapshot"])
    comparable = migration.as_of_today(job, request, [record for _, record in known])
    action, number = decide(comparable, own, spec["if_active"], request["again"])
    # An earlier release counted the runs under each of a host's names apart.
    numbered = [pair for pair in reversed(known) if pair[0].number == number]
    about = max(
        numbered, key=lambda pair: (pair[1]["fingerprint"] == own, pair[1]["state"] not in states.FINAL), default=None
    )
    only_looks = action == "done" or (action == "attach" and about and not amendment.changes(about[0], spec))
    if not only_looks and not request.get("is_retry"):
        owners = [project.owner_of([run for run, _ in known]), *request.get("seen_projects", ())]
        project.guard(spec["name"], spec.get("_project"), owners)
    if backend.passes_environment and about and action in ("attach", "done"):
        check_environment(about[0], request)
    elif backend.passes_environment and not request["again"]:
        base_fingerprints = migration.base_fingerprints(job, request)
        for run in [
            run for run, record in known if record["fingerprint"] and run.base_fingerprint in base_fingerprints
        ][-1:]:
            check_environment(run, request)
    return action, about


def _take_up(
    backend: Backend, run: Run, record: dict[str, Any], known: _Known, request: dict[str, Any]
) -> dict[str, Any]:
    """Answer with a run that is active or has succeeded."""
    is_done = record["state"] in states.FINAL
    notice = "" if is_done else amend(backend, run, request["spec"], request["check"])
    warning = inventory_warning(run, request["site"]) if is_done else ""
    ticket = _ticket(run, record, known, request)
    if run.job.target_folder != request["target_folder"]:
        record = aliases.as_known_here(record, run, request["host"])
    return {**ticket, "record": {**record, "changed": bool(notice)}, "notice": notice, "warning": warning}


def vet(backend: Backend, store: Store, request: dict[str, Any]) -> dict[str, Any]:
    """Raise what would keep this host from joining the job's gang."""
    _check_home(request)
    site, host, spec = request["site"], request["host"], request["spec"]
    login.capture(site, host)
    intent.check_host(spec, request, is_unsettled="after" in spec)
    data_root_of(store, site, host)
    check_python(site, host)
    return {}


def join(backend: Backend, store: Store, request: dict[str, Any]) -> dict[str, Any]:
    """Take part in a run that another host leads. This host's copy of it is its note of the live run."""
    _check_home(request)
    ticket = request["ticket"]
    job = store.job(request["target_folder"], ticket["intent"]["name"])
    run = job.run(ticket["record"]["run_number"])
    request["runtime_path"] = str(payload.install_runtime(store, request["runtime"]))
    # Not this run itself: settling a copy that a killed join has left would end it, and the gang with it.
    aliased = aliases.runs_under_other_names(backend, job)
    aliased = [other for other in aliased if other.intent["key"] != ticket["intent"]["key"]]
    for record in settle(backend, [*aliased, *(other for other in job.runs() if other.number != run.number)]):
        if record["state"] not in states.FINAL and record["key"] not in ticket["known_keys"]:
            raise Conflict(f"{job.name} is already active on {request['host']} (run {record['run_number']}).")
    if not run.has("receipt") and not run.has("outcome"):
        login.capture(request["site"], request["host"])
    if not run.has("intent"):
        gang = ticket["intent"]["gang"]
        gang = {**gang, "node": gang["hosts"].index(request["host"]), "leader_port": ticket["port"]}
        gang["leader_listens_on"] = ticket["listens_on"]
        own = intent.on_this_host(job, {**ticket["intent"], "gang": gang}, request, aliased)
        payload.install_snapshot(store, own["snapshot"], request.get("archive"))
        run.publish("intent", own)
    if run.intent["key"] != ticket["intent"]["key"]:
        raise Conflict(
            f"{request['host']} has a run {run.number} of {job.name} that {ticket['record']['log_host']} knows nothing "
            f"of. Put {request['host']} first, or remove the job."
        )
    if not run.has("receipt") and not run.has("outcome"):
        _secure_snapshot(run, request)
        _send(backend, run, request)
    return {}


def withdraw(backend: Backend, store: Store, request: dict[str, Any]) -> dict[str, Any]:
    """Take back a run whose gang cannot be completed."""
    run = Run(Path(request["run_path"]))
    if not run.attempt(1).read("start"):
        cancel_runs(backend, [run], states.withdrawn(request["message"]))
    return {"record": record_of(run)}


def _check_home(request: dict[str, Any]) -> None:
    """Every call has to find the store, and most never ask the login shell."""
    mend = "Write the path in full, or begin it with ~. To keep the jobs' files elsewhere, set jobyard_data."
    refuse_variable("jobyard_home", request["site"].get("home"), mend)


def _needs_login(backend: Backend, spec: dict[str, Any]) -> bool:
    """On YARN and PaddleCloud a job inherits nothing from the target, but its hooks and DML's compiler run there."""
    has_hooks = {"before_submit", "after_submit"} & set(spec.get("hooks", ()))
    return backend.site["backend"] in ("host", "slurm") or bool(has_hooks) or ("dml" in spec and memory.is_auto(spec))


def _plan(backend: Backend, run: Run, records: list[dict[str, Any]], request: dict[str, Any]) -> None:
    run.intent.update(backend.plan(run))
    if memory.is_auto(run.intent["spec"]):
        try:
            run.intent["memory"] = sizing.plan(backend, run, records, request.get("archive"))
        except Unavailable as error:
            run.intent["unavailable"] = str(error)
    if request["check"]:
        _check_available(run)


def _check_available(run: Run) -> None:
    """A scheduler that was away for the plan is reported once the run is published, where a rival submit can see it."""
    if "unavailable" in run.intent:
        raise Unavailable(run.intent["unavailable"])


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
        outcome = run.read("outcome") or {}
        is_unseen = outcome.get("passed_on") and run.intent["launch"] not in seen_launches
        if is_unseen and time.time() - (run.path / "outcome.json").stat().st_mtime < _PASSING_TIMEOUT:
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
    if removing.is_under_way(run.job) or not all(each.has("intent") for each, _ in known):
        prevent_start(backend, run, states.withdrawn("the runs before it were being removed"))
        return False
    if aliases.has_lost_race(backend, run, [each for each, _ in known]):
        prevent_start(backend, run, states.withdrawn("it was submitted under another name of this host"))
        return False
    return True


def _carry_out(backend: Backend, run: Run, request: dict[str, Any], replace: bool) -> str:
    """Take a published run through its hooks to the back end. Returns the warnings, which may be none."""
    announce(run)
    hopeless = failure(run)
    if hopeless:
        run.finish(hopeless)
        return ""
    has_work = not run.has_tasks or run.intent["tasks"]
    try:
        _check_available(run)
        _secure_snapshot(run, request)
        job_dir.create(run.intent)
        if {"before_submit", "after_submit"} & set(run.intent["spec"].get("hooks", ())):
            job_dir.fill_unless_in_use(run)
        problem = run_hook(run, "before_submit", request["secrets"]) if has_work else None
        if problem:
            raise Refused(problem)
        # The process that holds a run stays behind on this host, as a supervisor does.
        if _held_by(backend, run, [] if replace else run.ahead()) and (refusal := logind.refusal(request["host"])):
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


def _secure_snapshot(run: Run, request: dict[str, Any]) -> None:
    """Until the intent was published, a removal could take the snapshot for one that nothing needs."""
    payload.install_snapshot(run.job.store, run.intent["snapshot"], request.get("archive"))


def _deliver(backend: Backend, run: Run, request: dict[str, Any]) -> str:
    receipt = _send(backend, run, request)
    problem = run_hook(run, "after_submit", request["secrets"], JOB_NATIVE_ID=receipt["native_id"])
    return "\n".join(filter(None, [*backend.warnings(run), problem]))


def _send(backend: Backend, run: Run, request: dict[str, Any]) -> dict[str, Any]:
    try:
        if not awaited(run):
            inputs.settle(run)
        if request["secrets"]:
            run.keep_secrets(request["secrets"])
        _add_gang_key(run, request)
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


def _unsent(run: Run, error: Exception, request: dict[str, Any]) -> dict[str, Any]:
    if run.has("holder"):  # Nobody is there to be told, so it has to show in the record.
        return states.failed("lost" if isinstance(error, Unreachable) else "error", f"it could not be sent: {error}")
    passed_on = {"passed_on": True} if isinstance(error, Unavailable) and request.get("may_pass_on") else {}
    return {**states.withdrawn(str(error)), **passed_on}


def _add_gang_key(run: Run, request: dict[str, Any]) -> None:
    if len(run.intent["gang"].get("hosts", [])) != 1:  # A scheduler has yet to say how many the run gets.
        run.add_gang_key(request["gang_key"])
    if run.has("outcome"):  # It ended just now, and has cleared up before we wrote.
        run.forget_secrets()


def _ticket(run: Run, record: dict[str, Any], known: _Known, request: dict[str, Any]) -> dict[str, Any]:
    """What the controller needs to follow the run, and the other members to join it while it waits for them."""
    ticket = {"record": record, "run_path": str(run.path), "runtime_path": request["runtime_path"]}
    receipt = run.read("receipt") or {}
    port = receipt.get("port")
    if request["check"] or not port or record["state"] != "pending":
        return ticket
    if not record["changed"]:
        _add_gang_key(run, request)
    known_keys = [run.intent["key"], *(each["key"] for _, each in known[-100:])]
    ticket["listens_on"] = receipt.get("listens_on")
    return {**ticket, "intent": run.intent, "port": port, "known_keys": known_keys}
