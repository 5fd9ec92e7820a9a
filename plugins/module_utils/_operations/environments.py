"""A run's environments: finding those that are ready, and preparing the others before anything is submitted."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from .._backends.base import Backend
from .._environments import once
from .._environments.builder import Builder, SupplyNeeded
from .._environments.descriptor import Environment, Wanted
from .._environments.registry import environments_of
from .._job.errors import EnvironmentNeeded, JobError, Unreachable
from .._job.messages import PrepareReply, PrepareRequest, StartRequest, SubmitRequest
from .._job.typed import TypedDict
from .._job.types import Intent, Prepared, Process, Resolved, Spec
from .._machine import disk, login, processes
from .._store import files, job_dir
from .._store.store import Run, Store
from .background import as_orphan

_WAIT_SECONDS = 2


class _Pin(TypedDict):
    resolved: Resolved


class BuilderClaim(TypedDict):
    process: Process


def folder_of(store: Store, kind: Environment) -> Path:
    return store.path / "environments" / kind.name


def builders_folder(store: Store) -> Path:
    return store.path / "environments" / "builders"


def for_new_run(store: Store, intent: Intent, request: SubmitRequest) -> dict[str, Prepared]:
    """Raises EnvironmentNeeded, unless it is a check."""
    pinned = request.get("resolved", {}).copy()
    for each in environments_of(intent["spec"]):
        pin = files.read(_pin_file(intent, each), _Pin)
        if pin:
            pinned[each.name] = pin["resolved"]
    found = find(store, intent["spec"], request, pinned)
    resolved = {name: each["resolved"] for name, each in found.items()}
    # Only the controller can ask a gang's other hosts, and it has to do so before the leader waits for them.
    is_gang_unasked = len(intent["gang"].get("hosts", ())) > 1 and resolved != request.get("resolved", {})
    if (is_gang_unasked or len(found) < len(environments_of(intent["spec"]))) and not request["check"]:
        raise EnvironmentNeeded({**resolved, **pinned})
    return found


def for_member(store: Store, leaders: Intent, request: StartRequest) -> dict[str, Prepared]:
    pinned = {name: each["resolved"] for name, each in leaders.get("environments", {}).items()}
    found = find(store, leaders["spec"], request, pinned)
    if len(found) < len(pinned):
        raise Unreachable(f"{request['host']} lacks the job's environment. Cancel the job, and submit it again.")
    return found


def find(
    store: Store, spec: Spec, request: StartRequest | PrepareRequest, pinned: dict[str, Resolved]
) -> dict[str, Prepared]:
    """Up to the first that is not ready, since those after it lie inside it."""
    found: dict[str, Prepared] = {}
    for each in environments_of(spec):
        prepared = each.find(_wanted(each, store, spec, request, pinned, found))
        if not prepared:
            break
        found[each.name] = prepared
    return found


def _wanted(
    kind: Environment,
    store: Store,
    spec: Spec,
    request: StartRequest | PrepareRequest,
    pinned: dict[str, Resolved],
    outer: dict[str, Prepared],
) -> Wanted:
    site, host, secrets = request["site"], request["host"], request["secrets"]
    return Wanted(spec, site, host, folder_of(store, kind), pinned.get(kind.name), outer.copy(), secrets)


def _pin_file(intent: Intent, kind: Environment) -> Path:
    """With `resume`, a JOB_DIR may be asked for another environment, which is then resolved anew."""
    identity = json.dumps(kind.pin_identity(intent["spec"]), sort_keys=True).encode()
    return Path(intent["job_dir"], job_dir.NOTES, f"{kind.name}-{hashlib.sha256(identity).hexdigest()[:16]}.json")


def pin(intent: Intent) -> None:
    """Note in the JOB_DIR what its environments have resolved to."""
    for each in environments_of(intent["spec"]):
        files.publish(_pin_file(intent, each), _Pin(resolved=intent["environments"][each.name]["resolved"]))


def secure(run: Run, host: str) -> None:
    """For a run that has been published. A removal may have come since its environments were found."""
    for each in environments_of(run.intent["spec"]):
        path, folder = Path(run.intent["environments"][each.name]["path"]), folder_of(run.job.store, each)
        if folder in path.parents and not once.mark_used(folder / path.relative_to(folder).parts[0]):
            raise Unreachable(f"On {host}, the job's environment was removed during the submit. Submit again.")


def prepare(backend: Backend, store: Store, request: PrepareRequest) -> PrepareReply:
    """The first call with an id starts a builder. Each returns what that has said since, and at last its result."""
    login.capture(request["site"], request["host"])
    folder = builders_folder(store) / request["id"]
    if not files.exists(folder / "claim.json"):
        found = find(store, request["spec"], request, request["pinned"])
        if len(found) == len(environments_of(request["spec"])):
            return {"output": b"", "resolved": {name: each["resolved"] for name, each in found.items()}}
        # A later call finds no claim if the answer that told of the builder's end was lost.
        if "inputs" in request:
            _start_builder(store, request, folder)
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        # In this order, since a builder writes its output, then its result, and then ends.
        claim = files.read(folder / "claim.json", BuilderClaim)
        is_alive = claim is not None and processes.is_alive(claim["process"]) is not False
        result = files.read(folder / "result.json", PrepareReply)
        output = b""
        with contextlib.suppress(FileNotFoundError), open(folder / "log", "rb") as log:
            log.seek(request["offset"])
            output = log.read()
        if result or not is_alive:
            disk.delete(folder)
            if not result:
                raise Unreachable(f"On {request['host']}, the build of the job's environment was killed. Submit again.")
            return {**result, "output": output}
        if output or time.monotonic() > deadline:
            return {"output": output}
        time.sleep(0.02)


def _start_builder(store: Store, request: PrepareRequest, folder: Path) -> None:
    """It outlives the request, and the pipe. So after Ctrl-C, the next submit finds the build done or under way."""
    store.create()
    folder.parent.parent.mkdir(mode=0o700, exist_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
    as_orphan(lambda: _be_builder(store, request, folder))


def _be_builder(store: Store, request: PrepareRequest, folder: Path) -> None:
    if files.publish(folder / "claim.json", BuilderClaim(process=processes.identity(os.getpid()))):
        # These files have no names, and would end with the request.
        supplies = {name: open(path, "rb") for name, path in request.get("supplies", {}).items()}  # noqa: SIM115
        processes.detach(kept=[file.fileno() for file in supplies.values()])
        files.publish(folder / "result.json", _built(store, request, folder, supplies))


def _built(store: Store, request: PrepareRequest, folder: Path, supplies: Mapping[str, BinaryIO]) -> PrepareReply:
    spec, secrets = request["spec"], request["secrets"]
    own = {name: value for name, value in secrets.items() if name.isidentifier()}
    variables = {**login.variables(), **request["site"]["env"], **spec.get("env", {}), **own}
    builder = Builder(folder / "log", variables, list(secrets.values()))
    builder.inputs, builder.supplies = request["inputs"], supplies
    found: dict[str, Prepared] = {}
    try:
        for each in environments_of(spec):
            wanted = _wanted(each, store, spec, request, request["pinned"], found)
            found[each.name] = each.find(wanted) or each.prepare(wanted, builder)
    except SupplyNeeded as needed:
        return {"need": needed.need}
    except JobError as error:
        return {"failure": {"kind": error.kind, "message": str(error)}}
    except Exception as error:
        problem = error if isinstance(error, OSError) else repr(error)
        message = f"On {request['host']}, the job's environment could not be prepared: {problem}"
        return {"failure": {"kind": JobError.kind, "message": message}}
    finally:
        with contextlib.suppress(OSError):
            disk.delete(builder.scratch)
    return {"resolved": {name: each["resolved"] for name, each in found.items()}}
