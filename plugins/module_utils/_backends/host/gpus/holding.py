"""An attempt that runs on reserved GPUs."""

from __future__ import annotations

import os
import socket

from ...._job.types import Outcome
from ...._machine import processes
from ...._store.store import Attempt, Run
from ...._supervisor import sentinel, tree
from ...._supervisor.attempt import take_part
from ...._supervisor.membership import Membership
from ...._supervisor.reserved_gpus import ReservedGpus


def take_part_holding(
    run: Run, attempt: Attempt, membership: Membership, by_node: dict[int, list[int]], claims: list[socket.socket]
) -> tuple[Outcome, bool | None]:
    """`by_node` has the GPUs' indices by place in the intent's gang, and `claims` this host's sockets."""
    gang, pool = run.intent["gang"], run.intent["gpu_pool"]
    own = [gpu["cuda_name"] for gpu in pool["gpus"] if gpu["index"] in by_node.get(gang["node"], ())]
    by_host = {gang["hosts"][node]: indices for node, indices in sorted(by_node.items())}
    membership = membership._replace(gpus=ReservedGpus(by_host, own, pool["inherited"]))
    if not claims:  # This host only leads.
        return take_part(run, attempt, membership)
    # If the supervisor is killed, the sentinel keeps the GPUs until it has ended what is left of the job.
    tree.adopt_orphans(False)
    mark = f"{processes.MARKER}={os.environ[processes.MARKER]}"
    with sentinel.posted(mark, holding=[claim.fileno() for claim in claims]):
        tree.adopt_orphans()
        return take_part(run, attempt, membership)
