"""The executor's calls, which are points of sweeps: finding, awaiting and cancelling them, and their results."""

from __future__ import annotations

import contextlib
import os
import time

from .._backends.base import Backend
from .._job import states
from .._job.calls import KEY_VARIABLE, RAISED, RESULTS, RETURNED, stem_of
from .._job.messages import (
    AwaitCallsReply,
    AwaitCallsRequest,
    CallsOfRun,
    CallsProgress,
    CancelCallsRequest,
    EndedCall,
    FindCallsReply,
    FindCallsRequest,
    FoundCall,
    Reply,
    ResultFile,
    ResultFilesReply,
    ResultFilesRequest,
)
from .._job.typed import known
from .._job.types import Record, Status
from .._store import files
from .._store.points import points_of
from .._store.record import counts
from .._store.store import Run, Store, Task
from .cancel import tell_to_stop
from .settle import current_runs, settle

_GLANCE = 0.03
_SHORTEST_PAUSE = 0.5  # Between two questions to the scheduler.
_MOST_AT_ONCE = 500


def find_calls(backend: Backend, store: Store, request: FindCallsRequest) -> FindCallsReply:
    """For each key, the latest run of each job that was given it."""
    reply: FindCallsReply = {"calls": [], "records": [], "active": []}
    for job in store.jobs(request["target_folder"]):
        if not job.name.startswith(request["prefix"]):
            continue
        wanted = set(request["keys"])
        for run in job.latest_first():
            if not counts(run) or not _is_alike(run, request):
                continue
            own = [task for task in run.tasks() if task.params[KEY_VARIABLE] in wanted]
            if own:
                (record,) = settle(backend, [run])
                reply["records"].append(record)
                reply["calls"] += [_found(task, record) for task in own]
                wanted -= {task.params[KEY_VARIABLE] for task in own}
        has_any = len(wanted) < len(request["keys"])
        if has_any and any(each["state"] not in states.FINAL for each in settle(backend, current_runs(job))):
            reply["active"].append(job.name)
    return reply


def _is_alike(run: Run, request: FindCallsRequest) -> bool:
    spec = run.intent["spec"]
    if run.intent["gang"].get("node") or spec.get("_attachment", {}).get("identity") != request["identity"]:
        return False
    for name, predecessor in spec.get("_after", {}).items():
        latest = next(filter(counts, run.job.store.job(request["target_folder"], name).latest_first()), None)
        if latest and latest.intent["key"] != predecessor["key"]:
            return False
    return True


def _found(task: Task, record: Record) -> FoundCall:
    state = record["points"][task.index]["state"]
    if state not in states.FINAL and task.is_cancelled():
        state = "cancelled"
    key = task.params[KEY_VARIABLE]
    return FoundCall(key=key, name=record["name"], run=task.number, index=task.index, state=state)


def await_calls(backend: Backend, store: Store, request: AwaitCallsRequest) -> AwaitCallsReply:
    """Answer as soon as one has ended, or after `timeout` seconds."""
    backend = type(backend)(backend.site, is_following=True)
    runs = [_run_of(store, request["target_folder"], each) for each in request["runs"]]
    began, server = time.monotonic(), os.getppid()
    settle_at = began + min(_SHORTEST_PAUSE, request["timeout"])
    records: dict[Run, Record] = {}
    while True:
        if time.monotonic() >= settle_at:
            before, present = time.monotonic(), [run for run in runs if run.has("intent")]
            records = dict(zip(present, settle(backend, present)))
            # A large sweep takes long to read, and a login node has other users.
            settle_at = time.monotonic() + max(_SHORTEST_PAUSE, 4 * (time.monotonic() - before))
        progress = [_progress(run, each["indices"], records.get(run)) for run, each in zip(runs, request["runs"])]
        is_late = time.monotonic() >= began + request["timeout"] and bool(records)
        if is_late or any(each["ended"] for each in progress) or os.getppid() != server:
            return {"runs": progress}
        time.sleep(_GLANCE + sum(len(each["running"]) for each in progress) / 2000)


def _run_of(store: Store, target_folder: str, calls: CallsOfRun) -> Run:
    return store.job(target_folder, calls["name"]).run(calls["run"])


def _progress(run: Run, indices: list[int], record: Record | None) -> CallsProgress:
    if not run.has("intent"):
        gone = states.failed("lost", "its run has been removed")
        return {"ended": [EndedCall(index=index, status=gone) for index in indices], "running": [], "message": None}
    ending: Status | None = run.read("outcome")
    if record and record["state"] in states.FINAL and not ending:  # On a full disk, it could not be written.
        ending = {"state": record["state"], "reason": record["reason"], "message": record["message"]}
    # A submit that has raced with another may have found some of its points done.
    tasks = {index: run.job.run(number).one_task(there) for index, number, there in run.intent["carried"]}
    tasks.update(
        {index: run.one_task(index) for index in (indices if ending else run.begun_tasks().intersection(indices))}
    )
    begun = [index for index in indices if index in tasks]
    ended = [index for index in begun if ending or tasks[index].has("outcome")][:_MOST_AT_ONCE]
    running = [] if ending else [index for index in set(begun) - set(ended) if tasks[index].attempt(1).has("start")]
    progress = CallsProgress(ended=[], running=running, message=record["message"] if record else None)
    for index, point in zip(ended, points_of(run, [tasks[index] for index in ended], ending, None)):
        status = tasks[index].read("outcome") or ending or states.cancelled()
        progress["ended"].append(EndedCall(index=index, status=status, point=point))
    return progress


def result_files(backend: Backend, store: Store, request: ResultFilesRequest) -> ResultFilesReply:
    """What the ranks on this host have returned, or for a point that has failed, raised."""
    found = []
    runs = {
        (name, point["run_number"]): store.job(request["target_folder"], name).run(point["run_number"])
        for name, point in request["points"]
    }
    for position, (name, point) in enumerate(request["points"]):
        run = runs[name, point["run_number"]]
        with contextlib.suppress(FileNotFoundError, files.UnreadableRecord):  # It has been removed meanwhile.
            task = run.one_task(known(run.matrix).index_of(point["params"]) or 0)
            root = backend.gather_outputs(task) if run.intent.get("is_scratch") else task.job_dir
            wanted = stem_of(run.number, point["attempt"]), RETURNED if point["state"] == "succeeded" else RAISED
            for entry in os.scandir(os.path.join(root, RESULTS)):
                stem, rank, end = [*entry.name.split("."), "", ""][:3]
                if (stem, end) == wanted:
                    found.append(
                        ResultFile(position=position, rank=int(rank), path=entry.path, size=entry.stat().st_size)
                    )
    return {"files": found}


def cancel_calls(backend: Backend, store: Store, request: CancelCallsRequest) -> Reply:
    """It does not wait until they have stopped."""
    for calls in request["runs"]:
        run = _run_of(store, request["target_folder"], calls)
        if not run.has("intent") or run.has("outcome"):
            continue
        doomed, begun = set(calls["indices"]), run.begun_tasks()
        others = [task for task in run.tasks() if task.index not in doomed]
        if all(task.index in begun and (task.has("outcome") or task.is_cancelled()) for task in others):
            run.ask_to_stop(states.cancelled())
            tell_to_stop(backend, run, states.cancelled())
            continue
        tasks = [task for task in map(run.one_task, calls["indices"]) if not task.has("outcome")]
        for task in tasks:
            task.ask_to_stop_alone()
        backend.cancel_points(run, tasks)
    return {}
