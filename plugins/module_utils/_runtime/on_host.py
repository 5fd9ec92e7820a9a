"""The supervisor as it runs on a plain host: one process sees a run through all its attempts."""

from __future__ import annotations

import os
import socket
import time
from functools import partial
from pathlib import Path
from typing import Any, Callable

from .._backends.host import Host, receipt_of
from .._job import states
from .._job.record import counts, record_of
from .._job.store import Attempt, Run
from .._operations.turn import await_turn
from .._supervisor.attempt import take_part
from .._supervisor.keeper import Keeper
from .._supervisor.seat import Seat


def supervise(run_path: str, listener_fd: str | None = None) -> None:
    run = Run(Path(run_path))
    gang = run.intent["gang"]
    listener = socket.socket(fileno=int(listener_fd)) if listener_fd else None
    seat = _seat(gang, listener)
    host = gang["hosts"][gang["node"]]
    keeper = Keeper(run, host, on_death=run.forget_secrets)
    claim = {"receipt": receipt_of(os.getpid(), listener.getsockname()[1] if listener else 0)}
    attempt = run.attempt(1)
    if not attempt.publish("claim", claim):
        return
    try:
        await_turn(Host(run.intent["site"]), run, lambda: keeper.was_terminated)
        if run.has("outcome") or not run.has("intent"):
            return
        if "dealt" in gang and seat.leads:
            _outwait_lost_run(run, keeper)
        while not keeper.was_terminated and not run.is_cancelled():
            outcome, again = keeper.guard(partial(_work_of(run), run, attempt, seat))
            attempt.end(outcome)
            if not (run.earns_attempt(run.attempt_outcomes()) if again is None else again) or keeper.was_terminated:
                run.finish(outcome)
                return
            attempt = run.attempt(attempt.number + 1)
            attempt.publish("claim", claim)
        run.finish(states.failed("lost", f"the supervisor on {host} was told to stop", failed_host=host))
    finally:
        run.forget_secrets()


def _work_of(run: Run) -> Callable[[Run, Attempt, Seat], tuple[dict[str, Any], bool | None]]:
    if not run.has_tasks:
        return take_part
    from .host_sweep import take_part_in_sweep  # Every node of every other job would pay for it.

    return take_part_in_sweep


def _seat(gang: dict[str, Any], listener: socket.socket | None) -> Seat:
    hosts, addresses, procs = gang["hosts"], gang["addresses"], gang.get("procs", ())
    seat = Seat(gang["node"], hosts, addresses, listener, gang.get("leader_port", 0), procs=procs)
    if not procs or procs[0]:
        return seat
    return seat._replace(
        node=seat.node - 1,
        hosts=hosts[1:],
        addresses=addresses[1:],
        procs=procs[1:],
        master=addresses[0],
        master_host=hosts[0],
    )


def _outwait_lost_run(run: Run, keeper: Keeper) -> None:
    """When a leader dies, the other hosts take a while to stop. This run may share none of them to queue on."""
    for earlier in [other for other in run.job.runs() if other.number < run.number and counts(other)][-1:]:
        if record_of(earlier)["reason"] != "lost":
            return
        run.note_waiting(f"waiting for the processes of run {earlier.number} to stop")
        stopped_by = (earlier.path / "outcome.json").stat().st_mtime + earlier.intent["site"]["timeouts"]["stop"] + 3
        while time.time() < stopped_by and not keeper.was_terminated and not run.is_cancelled():
            time.sleep(0.2)
