"""Keeping jobs that `after` links on the same hosts, since one may read what the other has written there."""

from __future__ import annotations

from .gpu_room import GpuRoom, gpus_of
from .looking import Subject, look_for
from .play import Call
from .submission import Submission


class LinkedJobs:
    def __init__(self, call: Call, submissions: list[Submission], room: GpuRoom) -> None:
        self._call = call
        self._room = room
        self._submissions = {each.name: each for each in submissions}
        self._specs = {each.name: each.job["spec"] for each in submissions}
        self._groups = {name: frozenset([name]) for name in self._specs}
        for name, spec in self._specs.items():
            group = self._groups[name].union(*(self._groups.get(other, ()) for other in spec.get("after", ())))
            self._groups.update(dict.fromkeys(group, group))
        # By group and target, where the first of its jobs has gone.
        self._hosts: dict[tuple[frozenset[str], str], list[str]] = {}
        # By name and target, where a job is that is not of this submit.
        self._holders: dict[tuple[str, str], list[str]] = {}

    def beside(self, name: str) -> list[str]:
        spec = self._specs[name]
        target = spec.get("target")
        for other in spec.get("after", ()):
            if other not in self._specs:  # Only the host that has such a job can wait for it.
                if (other, str(target)) not in self._holders:
                    (search,) = look_for(self._call, [Subject(other, target)])
                    self._holders[other, str(target)] = [host for match in search.matches() for host in match["hosts"]]
                return self._holders[other, str(target)]
        return self._hosts.get((self._groups[name], str(target))) or self._for_neediest(name)

    def _for_neediest(self, name: str) -> list[str]:
        """Jobs that are all new go where the one with the most GPUs has room, even if that one comes later."""
        target = self._specs[name].get("target")
        linked = [
            each for each in self._specs if each in self._groups[name] and self._specs[each].get("target") == target
        ]
        neediest = max([name, *linked], key=lambda each: gpus_of(self._specs[each]))
        if neediest == name or any(self._submissions[each].search.sightings for each in linked):
            return []
        return self._submissions[neediest].order({}, self._room, []).placement.hosts

    def note(self, name: str, hosts: list[str]) -> None:
        self._hosts.setdefault((self._groups[name], str(self._specs[name].get("target"))), hosts)
