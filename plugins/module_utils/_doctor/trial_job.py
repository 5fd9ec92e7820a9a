"""A real job, which goes the way of any other and is then cleared away.

It is all one call, so that the target finishes the clearing even if the controller has gone.
"""

from __future__ import annotations

import time
from pathlib import Path
from typing import cast

from .._backends.base import Backend, Refused
from .._backends.registry import BACKENDS
from .._job import states
from .._job.errors import InvalidJob, JobError
from .._job.messages import SUBMIT, Finding, TrialReply, TrialRequest
from .._job.types import Record
from .._machine import disk
from .._operations.batch import answer
from .._operations.cancel import cancel_runs
from .._operations.settle import settle
from .._operations.submit import submit
from .._store import files
from .._store.store import Run, Store, StoredJob
from .findings import failed, ok, refused

_OUTPUT = "written-by-the-job"
FIELDS = {"run": f'echo >"$JOB_DIR/{_OUTPUT}"', "time": "1m"}
# Its minute, and the time to stop it and to hear of that.
_LONGEST_RUN = 180
_POLL_INTERVAL = 2


def examine(request: TrialRequest) -> Finding:
    as_submit: TrialRequest = {**request, "operation": SUBMIT.name}
    reply = answer(_run_and_clear, BACKENDS[request["backend"]].load(), as_submit)
    if "error" not in reply:
        return cast(TrialReply, reply)["finding"]
    return failed("job", _on_one_line(reply["error"]["message"]), "Mend that, or try again later.")


def _on_one_line(message: str) -> str:
    return " ".join(message.split()).rstrip(".")


def _run_and_clear(backend: Backend, store: Store, request: TrialRequest) -> TrialReply:
    job = store.job(request["target_folder"], request["spec"]["name"])
    try:
        run = Run(Path(submit(backend, store, request)["run_path"]))
        return {"finding": _judge(backend, run, _await_end(backend, run, request["timeout"]), request["timeout"])}
    except InvalidJob as refusal:
        if not isinstance(refusal, Refused) or BACKENDS[request["backend"]].uses_inventory_hosts:
            return {"finding": refused("job", refusal)}
        mend = f"Put what the site asks for, such as an account or a queue, into jobyard_{request['backend']}."
        return {"finding": failed("job", _on_one_line(str(refusal)), mend)}
    finally:
        _clear(backend, job)


def _await_end(backend: Backend, run: Run, timeout: float) -> Record:
    began = time.monotonic()
    while True:
        (record,) = settle(backend, [run])
        allowed = timeout + (_LONGEST_RUN if record["state"] == "running" else 0)
        if record["state"] in states.FINAL or time.monotonic() - began > allowed:
            return record
        time.sleep(_POLL_INTERVAL)


def _judge(backend: Backend, run: Run, record: Record, timeout: float) -> Finding:
    name = run.intent["backend"]
    if record["state"] not in states.FINAL:
        mend = "Allow more with --timeout."
        if not BACKENDS[name].uses_inventory_hosts:
            mend = f"If the cluster is only busy, allow more with --timeout. Otherwise check jobyard_{name}."
        why = f": {record['message']}" if record["message"] else ""
        what = f"had not started after {timeout:g}s" if record["state"] == "pending" else "had not ended in time"
        return failed("job", f"a job {what}, and was cancelled{why}", mend)
    checks = BACKENDS[name].checks()
    is_seen = not checks.nodes_share_folders or _OUTPUT in files.names_in(Path(run.intent["job_dir"]))
    if record["state"] == "succeeded" and is_seen:
        return ok("job", f"a job ran on {', '.join(record['hosts'])}")
    faults = checks.fault_of_nodes(run, timeout)
    if faults:
        return faults
    if record["state"] == "succeeded":
        problem = f"a job ran, but what it wrote to {run.intent['job_dir']} is not there"
        return failed("job", problem, "Set jobyard_data to a folder that this host shares with the nodes.")
    # Lmod, for one, names the cause well above its last line.
    said = "".join(f"\n  {line}" for line in record["log_tail"] if line.strip())
    mend = "Check jobyard_setup, jobyard_env and jobyard_python, which every job here depends on."
    return failed("job", f"a job {record['state']}: {record['message'].rstrip('.')}{said}", mend)


def _clear(backend: Backend, job: StoredJob) -> None:
    runs = job.runs()
    try:
        cancel_runs(backend, runs, states.cancelled())
    except JobError as error:
        raise JobError(f"The job {job.name} is left, for `jobyard cancel` and `jobyard remove`. {error}") from None
    for run in runs:
        BACKENDS[run.intent["backend"]].checks().await_departure(run)
        backend.discard(run)
        disk.delete(Path(run.intent["job_dir"]).parent)
    disk.delete(job.path)
