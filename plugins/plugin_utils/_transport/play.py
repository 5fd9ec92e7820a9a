"""Ansible's play, as the engine sees it: its hosts, their variables, and a link to each."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError
from ansible.inventory.manager import InventoryManager
from ansible.playbook.block import Block
from ansible.playbook.handler import Handler
from ansible.plugins.action import ActionBase

from ...module_utils._job.errors import InvalidJob
from .._engine.host import Host
from .._engine.targets import HostChooser
from . import versions
from .link import Link
from .plugin_loading import serialize_plugin_loading
from .variables import HostVariables

# The lookup `targets` renders a job file in Ansible's main process, whose workers inherit this.
RENDERED_BY_LOOKUP: dict[str, str] = {}


class Play:
    """This is the whole inventory, from which each call chooses its hosts."""

    hosts: list[str] | None = None
    idle: frozenset[str] = frozenset()
    dropped_out: frozenset[str] = frozenset()
    is_serial = False
    group: str | None = None

    def __init__(
        self, action: ActionBase, task_vars: dict[str, Any], limit: str | None = None, backend: str | None = None
    ) -> None:
        serialize_plugin_loading()
        self.groups: Mapping[str, list[str]] = task_vars["groups"]
        self.scratch: str = constants.DEFAULT_LOCAL_TMP
        self._action = action
        self._task = action._task
        self._task_vars = task_vars
        self._inventory = task_vars["hostvars"]._inventory
        self._variable_manager = task_vars["hostvars"]._variable_manager
        self._limit = limit
        self._backend = backend
        self._known: dict[str, Host] = {}
        self._links: dict[str, Link] = {}
        self._lock = threading.Lock()

    def host(self, name: str) -> Host:
        with self._lock:
            if name not in self._known:
                variables = self._variables_of(name)
                link_to = partial(self._link_to, name, variables)
                self._known[name] = Host(name, HostVariables(self._action, name, variables), link_to, self._backend)
            return self._known[name]

    def chooser(self) -> HostChooser:
        return self._chooser

    @cached_property
    def _chooser(self) -> HostChooser:
        def has_backend(host: str) -> bool:
            return "jobyard_backend" in self.host(host).variables.names

        return host_chooser(self.groups, has_backend, self._limit, self._action._loader)

    def render(self, template: str) -> str:
        """The file chooses its own hosts, so no host's variables are in it."""
        variables = self._variable_manager.get_vars(play=self._task.get_play(), task=self._task)
        return versions.render(versions.templar_for(self._action._templar, variables), template)

    def silent_hosts(self) -> dict[str, str]:
        """Those that did not answer their last request, each with the cause."""
        return {name: str(host.silence) for name, host in self._known.items() if host.silence}

    def close(self) -> None:
        for link in list(self._links.values()):
            link.close()

    def _link_to(self, host: str, variables: dict[str, Any], home: str | None) -> Link:
        """Threads that come at once get the same one, or each would log in."""
        return self._links.setdefault(host, Link(self._action, host, variables, home))

    def _variables_of(self, host: str) -> dict[str, Any]:
        # Not the task's own with the host's on top: localhost's `ansible_connection: local` would show through.
        play, task = self._task.get_play(), self._task
        try:
            return dict(self._variable_manager.get_vars(play, self._inventory.get_host(host), task))
        except AnsibleError as error:  # Its files in group_vars and host_vars are opened only now.
            raise InvalidJob(f"The variables of {host} cannot be read: {versions.located(error)}") from None


class TaskPlay(Play):
    """The hosts that a playbook has given a task. With delegate_to or run_once, the task's host is on its own."""

    hosts: list[str]
    keeps_rendering_of_lookup = False

    def __init__(self, action: ActionBase, task_vars: dict[str, Any], backend: str | None = None) -> None:
        super().__init__(action, task_vars, backend=backend)
        task, play = self._task, self._task.get_play()
        self.me = str(task.delegate_to or task_vars["inventory_hostname"])
        self.folder = str(action._loader.get_basedir())
        self.hosts = [self.me]
        if task.delegate_to or task.run_once:
            return
        self.hosts = [str(host) for host in task_vars["ansible_play_hosts_all"]]
        self.dropped_out = frozenset(self.hosts) - set(task_vars["ansible_play_hosts"])
        self.is_serial = bool(play.serial)
        patterns = play.hosts if isinstance(play.hosts, list) else [play.hosts]
        if len(patterns) == 1 and patterns[0] in self.groups:
            self.group = str(patterns[0])

    @cached_property
    def idle(self) -> frozenset[str]:  # type: ignore[override]
        return frozenset(self.hosts) - set(self.taking_part()) - self.dropped_out

    def taking_part(self) -> Iterator[str]:
        """The hosts for which Ansible runs this task, in the inventory's order."""
        batch = set(self._task_vars["ansible_play_batch"])
        return (host for host in self.hosts if host == self.me or (host in batch and self._is_wanted(host)))

    @property
    def first(self) -> str:
        """The one of those that gets a fork before the others, by the play's `order`."""
        return str(
            next(host for host in self._task_vars["ansible_play_batch"] if host == self.me or self._is_wanted(host))
        )

    @property
    def is_in_step(self) -> bool:
        """Whether they all come to the task, one right after another."""
        is_free = str(self._task.get_play().strategy).endswith(("free", "host_pinned"))
        return not is_free and not isinstance(self._task, Handler)

    def put_me_first(self) -> None:
        self.hosts = [self.me, *(host for host in self.hosts if host != self.me)]

    @property
    def occasion(self) -> list[object]:
        """What the hosts that run this task together have alike."""
        item = self._task_vars.get(self._task_vars.get("ansible_loop_var", ""))
        return [self._task._uuid, item]

    def render(self, template: str) -> str:
        if self.keeps_rendering_of_lookup and template in RENDERED_BY_LOOKUP:
            return RENDERED_BY_LOOKUP[template]
        return versions.render(self._action._templar, template)

    def hide_source(self) -> None:
        """Keep Ansible from quoting the task's lines of the playbook when it fails."""
        self._task._ds = {}

    def _is_wanted(self, host: str) -> bool:
        if not self._conditions:
            return True
        try:
            return versions.holds(self._task, self._conditions, self._action._templar, self._variables_of(host))
        except (AnsibleError, InvalidJob):  # Then the task fails for that host.
            return False

    @cached_property
    def _conditions(self) -> list[str | bool]:
        """A task inherits the `when` of its blocks and imports, but not that of an include."""
        conditions = list(self._task.when)
        child = self._task
        while parent := child._parent:
            if not getattr(parent, "statically_loaded", True):
                conditions += parent.when
            if isinstance(parent, Block) and child._uuid in [each._uuid for each in parent.rescue]:
                conditions.append(versions.as_template("ansible_failed_result is defined"))
            child = parent
        return conditions

    def _variables_of(self, host: str) -> dict[str, Any]:
        if self._task.delegate_to:
            return dict(self._task_vars["ansible_delegated_vars"][host])
        own = self._task_vars
        of_loop = [own.get("ansible_loop_var"), own.get("ansible_index_var"), "ansible_loop"]
        return super()._variables_of(host) | {name: own[name] for name in of_loop if name in own}


def host_chooser(
    groups: Mapping[str, list[str]], has_backend: Callable[[str], bool], limit: str | None, loader: Any
) -> HostChooser:
    if not limit:
        return HostChooser(groups, has_backend)
    inventory = InventoryManager(loader, parse=False)
    for group, hosts in groups.items():
        inventory.add_group(group)
        for host in hosts:
            inventory.add_host(host, group)
    inventory.subset(limit)
    return HostChooser(groups, has_backend, limit, {host.name for host in inventory.get_hosts(["all", "localhost"])})
