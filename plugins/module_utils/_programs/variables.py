"""The variables that a job's processes get."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from .._job.units import seconds


class Layout(NamedTuple):
    addresses: list[str]  # By node.
    ranks: list[range]  # By node.
    master_port: int
    rank_ports: list[int]  # By rank. Only frameworks need them.

    def endpoints(self) -> list[str]:
        hosts = [f"[{address}]" if ":" in address else address for address in self.addresses]
        return [f"{host}:{self.rank_ports[rank]}" for host, ranks in zip(hosts, self.ranks) for rank in ranks]


def as_bytes(text: str) -> bytes:
    """Encode as UTF-8 whatever the target's locale, so that text arrives as it was typed."""
    return text.encode(errors="surrogateescape")


def environment(variables: Mapping[str, str], base: Mapping[bytes, bytes] = os.environb) -> dict[bytes, bytes]:
    return {**base, **{as_bytes(name): as_bytes(value) for name, value in variables.items()}}


def of_job(intent: dict[str, Any], secrets: dict[str, str]) -> dict[str, str]:
    spec = intent["spec"]
    variables = {
        "PYTHONUNBUFFERED": "1",  # Python would hold a log back until it had filled a buffer.
        **intent["site"]["env"],
        **spec.get("env", {}),
        **intent.get("params", {}),
        **intent["pins"],
        **secrets,
        "JOB_NAME": intent["name"],
        "JOB_DIR": intent["job_dir"],
    }
    if "time" in spec:
        warning = seconds(spec["checkpoint"]["before"]) if "checkpoint" in spec else 0
        variables["JOB_TIME_SEC"] = str(seconds(spec["time"]) - warning)
    return variables


def of_node(layout: Layout, node: int) -> dict[str, str]:
    return {
        "NODE_RANK": str(node),
        "NNODES": str(len(layout.addresses)),
        "WORLD_SIZE": str(layout.ranks[-1].stop),
        "LOCAL_WORLD_SIZE": str(len(layout.ranks[node])),
        "MASTER_ADDR": layout.addresses[0],
        "MASTER_PORT": str(layout.master_port),
    }


def of_rank(
    base: Mapping[bytes, bytes], spec: dict[str, Any], layout: Layout, node: int, rank: int
) -> dict[bytes, bytes]:
    """A rank's whole environment. `base` is what setup has left, with the scheduler's variables for this rank."""
    variables = {"RANK": str(rank), "LOCAL_RANK": str(rank - layout.ranks[node].start)}
    if "framework" in spec:
        variables.update(_FRAMEWORKS[spec["framework"]](layout.endpoints(), rank))
    return environment(variables, base)


def _paddle(endpoints: list[str], rank: int) -> dict[str, str]:
    return {
        "PADDLE_TRAINER_ID": str(rank),
        "PADDLE_TRAINERS_NUM": str(len(endpoints)),
        "PADDLE_CURRENT_ENDPOINT": endpoints[rank],
        "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
    }


def _tensorflow(endpoints: list[str], rank: int) -> dict[str, str]:
    return {"TF_CONFIG": json.dumps({"cluster": {"worker": endpoints}, "task": {"type": "worker", "index": rank}})}


_FRAMEWORKS = {"paddle": _paddle, "tensorflow": _tensorflow}
