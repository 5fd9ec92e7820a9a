"""How many processes each host of a run has.

On plain hosts, a run's `gang` lists the hosts that have a supervisor, the leader first. It has `procs`, a number for
each host, unless all have the job's `procs`. The leader's number may be 0, and then it is no node of the job.
"""

from __future__ import annotations

from typing import Any


def node_hosts(intent: dict[str, Any]) -> list[str]:
    """Empty under a scheduler, which chooses them later."""
    gang = intent.get("gang", {})
    hosts: list[str] = gang.get("hosts", [])
    return hosts[1:] if gang.get("procs", [1])[0] == 0 else hosts


def procs_of(spec: dict[str, Any]) -> int:
    """The field has no default, since a job that writes `procs: 1` gets other variables than one that does not."""
    return int(spec.get("procs", 1))


def most_procs(intent: dict[str, Any]) -> int:
    return int(max(intent["gang"].get("procs") or [procs_of(intent["spec"])]))


def world_size(intent: dict[str, Any], nodes: int) -> int:
    return int(sum(intent["gang"].get("procs", ())) or nodes * procs_of(intent["spec"]))
