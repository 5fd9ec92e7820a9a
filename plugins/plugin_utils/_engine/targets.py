"""The hosts that a job's `target` stands for."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass

from ...module_utils._job.errors import InvalidJob
from ...module_utils._job.kinds import suggestion
from ...module_utils._job.types import Spec
from ...module_utils._programs.registry import program_of
from .._programs.controller import controller_of

_NO_HOSTS = (
    "It has no hosts. Add an ssh host with `jobyard init HOST`, or give an inventory with -i. "
    "Python and playbooks read the one that init writes only if you give them its path, "
    "~/.config/jobyard/inventory.yml. "
    "`ansible-inventory --graph` shows how Ansible reads one."
)


@dataclass(frozen=True)
class HostChooser:
    """Chooses a play's hosts where the user has written no play."""

    groups: Mapping[str, list[str]]
    has_backend: Callable[[str], bool]  # Whether a host sets jobyard_backend.
    limit: str | None = None
    within_limit: Set[str] = frozenset()

    def hosts(self, specs: list[Spec], target: str | None) -> list[str]:
        if specs:
            each_jobs_hosts = dict.fromkeys(tuple(self._of_job(spec)) for spec in specs)
            # The largest first, so that a group keeps its order although another job names one of its hosts.
            largest_first = sorted(each_jobs_hosts, key=len, reverse=True)
            return list(dict.fromkeys(host for hosts in largest_first for host in hosts))
        if target:
            return self._of_target(target)
        hosts = dict.fromkeys(["localhost", *filter(self.has_backend, self.groups["all"])])
        return self._limited(list(hosts), "target", "localhost and the hosts that set jobyard_backend")

    def _of_job(self, spec: Spec) -> list[str]:
        listed = list(dict.fromkeys(controller_of(spec).listed_hosts(spec, self.groups["all"])))
        hosts_field = program_of(spec).hosts_field
        if hosts_field and listed and "target" not in spec:
            return self._limited(listed, hosts_field, "its hosts")
        return self._of_target(spec.get("target", "localhost"))

    def _of_target(self, target: str | list[str]) -> list[str]:
        hosts_of(target, self.groups)  # It refuses a host that is listed twice.
        names = target if isinstance(target, list) else [target]
        return [host for name in names for host in self._limited(hosts_of(name, self.groups), "target", f'"{name}"')]

    def _limited(self, hosts: list[str], field: str, named: str) -> list[str]:
        if not self.limit:
            return hosts
        kept = [host for host in hosts if host in self.within_limit]
        if not kept:
            raise InvalidJob(f"{field}: --limit {self.limit} leaves out all of {named}.")
        return kept


def hosts_of(target: str | list[str], groups: Mapping[str, list[str]]) -> list[str]:
    if isinstance(target, list):
        hosts = [host for each in target for host in hosts_of(each, groups)]
        twice = [host for host, count in Counter(hosts).items() if count > 1]
        if twice:
            raise InvalidJob(f"target: {twice[0]} is in two of the listed targets. List each host once.")
        return hosts
    if target in groups["all"] or (target == "localhost" and target not in groups):
        return [target]
    if target not in groups:
        names = [*groups["all"], *(name for name in groups if name not in ("all", "ungrouped")), "localhost"]
        advice = suggestion(target, names, "targets") if groups["all"] else _NO_HOSTS
        listed = re.split(r"\s*[,:]\s*", target)  # As in Ansible's patterns.
        if set(listed) <= set(groups["all"]):
            advice = (
                "To use these hosts together, add a group at the top level of the inventory, as in "
                f"`lab: {{hosts: {{{', '.join(listed)}}}}}`, and give its name."
            )
        raise InvalidJob(f'target: "{target}" is not a host or group of the inventory. {advice}')
    if not groups[target]:
        raise InvalidJob(f'target: the group "{target}" has no hosts.')
    return list(groups[target])


def hosts_in_play(target: str | list[str] | None, groups: Mapping[str, list[str]], play: list[str]) -> list[str]:
    """Those of a play's hosts that belong to a target. A job without a target has them all."""
    members = set(hosts_of(target, groups) if target else play)
    hosts = [host for host in play if host in members]
    if not hosts:
        raise InvalidJob(f'target: no host of "{target}" is in this play.')
    return hosts
