"""Which hosts of a target take part in a run. The first of them leads."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ...module_utils._job.errors import Conflict, InvalidJob
from ...module_utils._job.matrix import Matrix
from ...module_utils._job.messages import Sighting
from ...module_utils._job.types import Spec
from .looking import latest_of

# Whether a submit of the job would only take up a sighted run, or what is left of it.
Test = Callable[[Sighting], bool]
# Picks hosts for a new run, given the least and the most that it can use.
Chooser = Callable[[int, int], list[str]]


class Placement(NamedTuple):
    hosts: list[str]
    may_start: bool = True  # Otherwise the host only answers for the run that it holds.


def node_count(spec: Spec, hosts: list[str]) -> int:
    nodes = spec.get("nodes", 1)
    count = len(hosts) if nodes == "all" else int(nodes)
    if count > len(hosts):
        there = f"only {hosts[0]} is" if len(hosts) == 1 else f"only {len(hosts)} are"
        raise InvalidJob(f"nodes: {count} hosts are needed, but {there} in the target.")
    return count


def for_gang(hosts: list[str], count: int, matches: list[Sighting], is_done: Test, choose: Chooser) -> Placement:
    if not matches:
        return Placement(choose(count, count))
    last = latest_of(matches)
    earlier = [host for host in last["hosts"] if host in hosts]
    chosen = earlier if len(earlier) == count else choose(count, count)  # Each rank's files may be there alone.
    return _on_holder(chosen, last, is_done) or Placement(chosen)


def for_sweep(hosts: list[str], spec: Spec, matches: list[Sighting], is_continued: Test, choose: Chooser) -> Placement:
    """As many hosts as the points can use, and those that hold earlier points. Only the last leader knows of those."""
    nodes = node_count(spec, hosts)
    count = nodes * min(len(Matrix(spec["matrix"])), spec.get("parallel", len(hosts)))
    if not matches:
        return Placement(choose(nodes, count))
    last = latest_of(matches)
    leader = last["hosts"][0]
    if last["host"] == leader and leader in hosts:
        chosen = [leader, *(host for host in choose(0, count) if host != leader)][:count]
        return Placement(chosen + [host for host in hosts if host in last["hosts"] and host not in chosen])
    if last["ended_as"] is None:
        return Placement([last["host"]], may_start=False)
    if is_continued(last):
        raise Conflict(
            f"Only {leader} knows which points of {spec['name']} have succeeded. "
            "Add it to the target, or add --again to run all points."
        )
    return Placement(choose(nodes, count))


def for_round_robin(hosts: list[str], ring: list[str], matches: list[Sighting], is_done: Test) -> Placement:
    """The first host, and all that it may give a process to."""
    holder = _on_holder(hosts, latest_of(matches), is_done) if matches else None
    return holder or Placement([host for host in hosts if host == hosts[0] or host in ring])


def _on_holder(hosts: list[str], last: Sighting, is_done: Test) -> Placement | None:
    """Only a host that holds a run can answer for it."""
    if hosts[0] != last["host"] and (last["ended_as"] is None or is_done(last)):
        return Placement([last["host"]], may_start=False)
    return None
