"""How many processes each host of a run has."""

from __future__ import annotations

from .types import Intent, SharedIntent, Spec


def node_hosts(intent: SharedIntent) -> list[str]:
    """Empty under a scheduler, which chooses them later."""
    gang = intent["gang"]
    hosts = gang.get("hosts", [])
    return hosts[1:] if gang.get("procs", [1])[0] == 0 else hosts


def procs_of(spec: Spec) -> int:
    """The field has no default, since a job that writes `procs: 1` gets other variables than one that does not."""
    return spec.get("procs", 1)


def most_procs(intent: Intent) -> int:
    return max(intent["gang"].get("procs") or [procs_of(intent["spec"])])


def world_size(intent: Intent, nodes: int) -> int:
    return sum(intent["gang"].get("procs", ())) or nodes * procs_of(intent["spec"])
