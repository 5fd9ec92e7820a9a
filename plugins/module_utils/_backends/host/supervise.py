"""The supervisor as it runs on a plain host: one process sees a run through all its attempts."""

from __future__ import annotations

import contextlib
import os
import socket
import time
from functools import partial
from pathlib import Path
from typing import Callable

from ..._job import states
from ..._job.types import Claim, Gang, Outcome
from ..._operations import on_end
from ..._operations.queueing import wait_until_ready
from ..._store import disk_reserve, inputs, sharing
from ..._store.files import UnreadableRecord
from ..._store.store import Attempt, Run
from ..._supervisor.attempt import take_part
from ..._supervisor.keeper import Keeper
from ..._supervisor.membership import Membership
from .backend import Host, receipt_of
from .gathering import membership_of_all


def supervise(run_path: str, listener_fd: str | None = None) -> None:
    run = Run(Path(run_path))
    gang = run.intent["gang"]
    listener = socket.socket(fileno=int(listener_fd)) if listener_fd else None
    membership = _membership(gang, listener)
    host = gang["hosts"][gang["node"]]
    keeper = Keeper(run, host, on_death=run.forget_secrets)
    listens_on, port = listener.getsockname()[:2] if listener else (None, 0)
    claim: Claim = {"receipt": receipt_of(os.getpid(), port, listens_on)}
    with_retries = partial(disk_reserve.when_space_allows, gives_up=lambda: keeper.was_terminated)
    attempt = run.attempt(1)
    if not with_retries(partial(attempt.publish, "claim", claim)):
        return
    try:
        is_ready = wait_until_ready(Host(run.intent["site"]), run, lambda: keeper.was_terminated)
        if run.has("outcome") or not run.has("intent") or (is_ready and not inputs.settle_or_fail(run)):
            return
        _outwait_lost_run(run, keeper)
        while not keeper.was_terminated and not run.is_cancelled():
            with disk_reserve.reserve(run.path):
                outcome, again = keeper.guard(partial(_work_of(run), run, attempt, membership))
            with_retries(partial(attempt.end, outcome))
            if not (run.earns_attempt(run.attempt_outcomes()) if again is None else again) or keeper.was_terminated:
                if gang["node"]:  # A follower must not still be active when the leader says that the run is over.
                    with_retries(partial(run.finish, outcome))
                    _share(run, outcome, keeper)
                else:
                    _share(run, outcome, keeper)
                    with_retries(partial(run.finish, outcome))
                return
            attempt = run.attempt(attempt.number + 1)
            with_retries(partial(attempt.publish, "claim", claim))
        run.finish(states.failed("lost", f"the supervisor on {host} was told to stop", failed_host=host))
    finally:
        run.forget_secrets()
        on_end.start([run])


def _share(run: Run, outcome: Outcome, keeper: Keeper) -> None:
    if outcome["state"] == "succeeded":
        sharing.share(run, lambda: keeper.was_terminated)
    if run.intent["gang"]["node"]:  # The sweep's end has stopped a follower's last points.
        for index in run.begun_tasks():
            sharing.go_on(run.one_task(index), lambda: keeper.was_terminated)


def _work_of(run: Run) -> Callable[[Run, Attempt, Membership], tuple[Outcome, bool | None]]:
    # Every node of every other job would pay for these imports.
    if run.has_tasks:
        from .sweep import take_part_in_sweep

        return take_part_in_sweep
    if "gpu_pool" in run.intent:
        from .gpus.gang import take_part_with_gpus

        return take_part_with_gpus
    return take_part


def _membership(gang: Gang, listener: socket.socket | None) -> Membership:
    hosts, addresses, procs = gang["hosts"], gang["addresses"], gang.get("procs", ())
    membership = membership_of_all(gang, listener)
    if not procs or procs[0]:
        return membership
    return membership._replace(
        node=membership.node - 1,
        hosts=hosts[1:],
        addresses=addresses[1:],
        procs=procs[1:],
        master=addresses[0],
        master_host=hosts[0],
    )


def _outwait_lost_run(run: Run, keeper: Keeper) -> None:
    """The hosts of a lost run take a while to notice and to stop. This run queues only on those that it shares."""
    with contextlib.suppress(UnreadableRecord, FileNotFoundError):  # It was cancelled by force, or has been removed.
        earlier = _unconfirmed_before(run)
        if not earlier or set(earlier.intent["gang"]["hosts"]) <= set(run.intent["gang"]["hosts"]):
            return
        timeouts = earlier.intent["site"]["timeouts"]
        age = max(0.0, time.time() - (earlier.path / "outcome.json").stat().st_mtime)
        stopped_by = time.monotonic() - age + timeouts["silence"] + timeouts["stop"] + 3
        run.note_waiting(f"waiting for the processes of run {earlier.number} to stop")
        while time.monotonic() < stopped_by and not keeper.was_terminated and not run.is_cancelled():
            time.sleep(0.2)


def _unconfirmed_before(run: Run) -> Run | None:
    """The last run to have started anything, unless all its hosts have said that they have stopped."""
    for earlier in reversed([other for other in run.job.runs() if other.number < run.number]):
        for attempt in reversed(earlier.attempts()):
            if attempt.has("start"):
                outcome = attempt.read("outcome")
                return earlier if not outcome or outcome.get("reason") == "lost" else None
    return None
