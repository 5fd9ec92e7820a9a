"""The supervisor of one attempt of a sweep's point, on one of its hosts."""

from __future__ import annotations

import os
import signal
import socket
import sys
from functools import partial
from pathlib import Path
from typing import Callable, NoReturn

from ..._job.gang import procs_of
from ..._machine import processes
from ..._store import disk_reserve, sharing
from ..._store.store import Run
from ..._supervisor import tree
from ..._supervisor.attempt import take_part
from ..._supervisor.keeper import Keeper
from ..._supervisor.membership import Membership
from ..._supervisor.messages import RunPoint
from .gpus.holding import take_part_holding

NO_SPACE = 28  # The exit code of a point's supervisor that has started nothing, since it could not say how it ended.


def start_point(run: Run, order: RunPoint, claims: list[socket.socket], listener: socket.socket | None) -> int:
    """Returns the pid. It is a fork, since a new Python for each point would leave GPUs idle while it starts."""
    # Until the child has its own handlers, a signal to it would wake the parent's loop.
    unblocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGCHLD])
    try:
        parent, child = os.getpid(), os.fork()
        if not child:
            _be_supervisor(parent, partial(_supervise, run.path, order, claims, listener), [*claims, listener])
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, unblocked)
    return child


def _be_supervisor(parent: int, supervise: Callable[[], int], kept: list[socket.socket | None]) -> NoReturn:
    exit_code = 1
    try:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        tree.signal_when_parent_dies(signal.SIGTERM)
        processes.detach(log=2, kept=[each.fileno() for each in kept if each])
        if os.getppid() == parent:
            exit_code = supervise()
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(exit_code)


def _supervise(run_path: Path, order: RunPoint, claims: list[socket.socket], listener: socket.socket | None) -> int:
    """The order holds numbers only. What runs, and the hosts' addresses, come from this host's own intent."""
    point = Run(run_path).one_task(int(order["task"]))
    point.path.mkdir(mode=0o700, exist_ok=True)
    gang, nodes, spec = point.intent["gang"], order["hosts"], point.intent["spec"]
    membership = Membership(
        node=nodes.index(gang["node"]) if gang["node"] in nodes else 0,
        hosts=[gang["hosts"][node] for node in nodes],
        addresses=[gang["addresses"][node] for node in nodes],
        listener=listener,
        leader_port=int(order["port"]),
        leader_listens_on=gang.get("leader_listens_on"),
    )
    if nodes[0]:
        membership = membership._replace(master=gang["addresses"][0], master_host=gang["hosts"][0])
    if "cpus" in spec.get("resources", {}):  # Or each of the points on this host would start a thread for every core.
        os.environ.setdefault("OMP_NUM_THREADS", str(max(1, spec["resources"]["cpus"] // procs_of(spec))))
    attempt = point.attempt(int(order["attempt"]))
    work = partial(take_part, point, attempt, membership)
    if "gpus" in order:
        by_node = {node: list(map(int, indices)) for node, indices in zip(nodes, order["gpus"])}
        work = partial(take_part_holding, point, attempt, membership, by_node, claims)
    keeper = Keeper(point, gang["hosts"][gang["node"]])
    with disk_reserve.reserve(point.path) as has_space:
        if membership.leads and not has_space:
            return NO_SPACE
        outcome, _ = keeper.guard(work)
    for claim in claims:
        claim.close()
    if membership.leads:
        disk_reserve.when_space_allows(
            partial(attempt.end, outcome), lambda: keeper.was_terminated or point.is_cancelled()
        )
    if outcome["state"] == "succeeded":
        sharing.share(point, lambda: keeper.was_terminated)
    return 0
