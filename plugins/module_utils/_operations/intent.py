"""A run's intent: everything needed to carry it out, fixed before anything starts."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from .._job.errors import InvalidJob
from .._job.fingerprint import base_fingerprint_of, fingerprint
from .._job.matrix import is_sweep
from .._job.messages import Request, StartRequest, SubmitRequest, VetRequest
from .._job.types import Intent, Record, SharedIntent, Spec
from .._machine import processes
from .._programs.registry import program_of
from .._store import files, inputs, job_dir
from .._store.data_root import check_nothing_is_left_behind, data_root_of, refuse_variable
from .._store.store import Run, StoredJob, target_path
from . import folders, sweep
from .unfingerprinted import environment_digests


def draft(job: StoredJob, request: SubmitRequest, history: list[Record], known: list[tuple[Run, Record]]) -> Run:
    """Plan the job's next run. Nothing is written. `known` holds its readable runs under all the host's names."""
    spec, earlier = request["spec"], [run for run, _ in known]
    base_fingerprint = base_fingerprint_of(spec, request["snapshot"])
    readable = [record for record in history if record["fingerprint"]]
    key = os.urandom(16).hex()
    intent: SharedIntent = {
        "target": request["target"],
        "backend": request["backend"],
        "spec": spec,
        "snapshot": request["snapshot"],
        "nodes": request["nodes"],
        "gang": request["gang"],
        "pins": {},
        "name": job.name,
        "key": key,
        "environment": environment_digests(request, key),
        "is_unsettled": inputs.have_to_wait(spec),
        "launch": request.get("launch"),
        "is_retry": request.get("is_retry", False),
        "is_again": request["again"],
        "is_amendable": True,
        "fingerprint": fingerprint(spec, request["snapshot"]),
        "submitted_at": files.now(),
        "dir": folders.choose(job, request, known),
    }
    if is_sweep(spec):
        intent = {**intent, **sweep.plan(job, request, readable, base_fingerprint), "kin": base_fingerprint}
        nodes = spec.get("nodes", 1)
        if nodes != "all":  # The gang is all the hosts that the points spread over.
            intent["nodes"] = nodes
    run = job.run(max(request["last_number"], request["floor"], *(each.number for each in earlier)) + 1)
    run.intent = on_this_host(job, intent, request, earlier)
    links = spec.get("pin", {})
    for name, link in links.items():
        refuse_variable(f"pin.{name}", link)
    if intent["is_unsettled"]:  # Only the hooks around the submit see these.
        run.intent["pins"] = {name: str(target_path(link)) for name, link in links.items()}
    else:
        run.intent["pins"] = job_dir.resolve_pins(Path(run.intent["job_dir"]), links)
    return run


def on_this_host(job: StoredJob, intent: SharedIntent, request: StartRequest, earlier: list[Run]) -> Intent:
    """Add what differs between the members of a gang, and check that this one can take part."""
    spec, site = intent["spec"], request["site"]
    check_host(spec, request, intent.get("is_unsettled", False))
    data_root = data_root_of(job.store, site, request["host"])
    check_nothing_is_left_behind(site, intent["dir"], data_root / intent["dir"], request["host"])
    aliased = [run for run in earlier if run.job.target_folder != job.target_folder and not run.has("outcome")]
    folder = program_of(spec).working_folder(spec, site, request["host"])
    if folder:
        intent = {**intent, "working_folder": folder}
    return {
        **intent,
        "site": site,
        "data_root": str(data_root),
        "job_dir": str(data_root / intent["dir"]),
        "python": os.path.expanduser(site.get("python") or sys.executable),
        "runtime": request["runtime_path"],
        "submitter": processes.identity(os.getpid()),
        "aliased_ahead": [(run.job.target_folder, run.number) for run in aliased],
    }


def check_home(request: Request) -> None:
    """Every call has to find the store, and most never ask the login shell."""
    mend = "Write the path in full, or begin it with ~. To keep the jobs' files elsewhere, set jobyard_data."
    refuse_variable("jobyard_home", request["site"].get("home"), mend)


def check_host(spec: Spec, request: StartRequest | VetRequest, is_unsettled: bool) -> None:
    site = request["site"]
    for name in spec.get("secrets", []):
        if name not in request["secrets"]:
            raise InvalidJob(f"secrets: {name} is neither an Ansible variable nor in the controller's environment.")
    if not set(spec.get("_hidden", ())) <= set(request["secrets"]):
        raise InvalidJob("The job came with credentials, which jobyard does not keep. Run the job file instead.")
    refuse_variable("jobyard_python", site.get("python"))
    refuse_variable("chdir", spec.get("chdir"), "Write the path in full, or use `cd` in setup.")
    if "chdir" in spec and not target_path(spec["chdir"]).is_dir():
        problem = f"chdir: {spec['chdir']} is not a folder on {request['host']}"
        if not is_unsettled:
            raise InvalidJob(f"{problem}.")
        if {"before_submit", "after_submit"} & set(spec.get("hooks", ())):
            raise InvalidJob(f"{problem} yet, and the hooks start there at the submit. Do their work in setup.")
    program_of(spec).working_folder(spec, site, request["host"])
