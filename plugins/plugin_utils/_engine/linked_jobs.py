"""Keeping jobs that `after` links on the same hosts, since one may read what the other has written there."""

from __future__ import annotations

from .looking import Subject, look_for
from .play import Call
from .submission import Submission


class LinkedJobs:
    def __init__(self, call: Call, submissions: list[Submission]) -> None:
        self._call = call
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
                    self._holders[other, str(target)] = [match["host"] for match in search.matches()]
                return self._holders[other, str(target)]
        return self._hosts.get((self._groups[name], str(target)), [])

    def note(self, name: str, hosts: list[str]) -> None:
        self._hosts.setdefault((self._groups[name], str(self._specs[name].get("target"))), hosts)
