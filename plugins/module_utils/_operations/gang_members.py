"""The hosts of a gang beside its leader: whether they could take part, and their doing so."""

from __future__ import annotations

from pathlib import Path

from .._backends.base import Backend
from .._job import states
from .._job.errors import Conflict
from .._job.messages import JoinRequest, RecordReply, Reply, VetRequest, WithdrawRequest
from .._job.types import Intent
from .._machine import login
from .._store.data_root import data_root_of
from .._store.record import record_of
from .._store.store import Run, Store
from . import aliases, attachments, environments, intent, payload
from .cancel import cancel_runs
from .replacing import check_python
from .sending import secure_snapshot, send
from .settle import settle


def vet(backend: Backend, store: Store, request: VetRequest) -> Reply:
    """Raise what would keep this host from joining the job's gang."""
    intent.check_home(request)
    site, host, spec = request["site"], request["host"], request["spec"]
    login.capture(site, host)
    intent.check_host(spec, request, is_unsettled="after" in spec)
    data_root_of(store, site, host)
    check_python(site, host)
    backend.vet_member(spec, host)
    return {}


def join(backend: Backend, store: Store, request: JoinRequest) -> Reply:
    """Take part in a run that another host leads. This host's copy of it is its note of the live run."""
    intent.check_home(request)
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
        leaders: Intent = {**ticket["intent"], "gang": gang}
        own = intent.on_this_host(job, leaders, request, aliased)
        own = {**own, **backend.plan_member(own)}
        if "environments" in leaders:
            own["environments"] = environments.for_member(store, leaders, request)
        payload.install_snapshot(store, own["snapshot"], request.get("archive"))
        attachments.source_for(job, own, request)
        run.publish("intent", own)
    if run.intent["key"] != ticket["intent"]["key"]:
        raise Conflict(
            f"{request['host']} has a run {run.number} of {job.name} that {ticket['record']['log_host']} knows nothing "
            f"of. Put {request['host']} first, or remove the job."
        )
    if not run.has("receipt") and not run.has("outcome"):
        secure_snapshot(run, request)
        environments.secure(run, request["host"])
        send(backend, run, request)
    return {}


def withdraw(backend: Backend, store: Store, request: WithdrawRequest) -> RecordReply:
    """Take back a run whose gang cannot be completed."""
    run = Run(Path(request["run_path"]))
    if not run.attempt(1).read("start"):
        cancel_runs(backend, [run], states.withdrawn(request["message"]))
    return {"record": record_of(run)}
