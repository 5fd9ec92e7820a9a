from __future__ import annotations

DOCUMENTATION = """
name: targets
author: The jobyard maintainers
version_added: 0.1.0
short_description: The hosts that a job file names as its target
description:
  - Lets a job file choose the hosts of a play. A target that is mistyped, or that C(--limit) leaves out, is an error,
    where Ansible by itself would match no hosts and succeed.
  - A file of several jobs gives the hosts of all their targets.
  - A SINGA job that has a host file and no target gives the hosts of that file.
  - With neither a file nor a target, it gives localhost and the hosts that set C(jobyard_backend). Ansible shows it
    host variables only from a playbook's second play on; in the first it gives every host.
options:
  _terms:
    description: A job file. A relative path starts at the current folder.
    type: list
    elements: raw
  target:
    description: A host or group that takes the place of the file's target.
    type: str
  set:
    description: C(KEY=VALUE) settings over the file's.
    type: list
    elements: str
    default: []
"""

EXAMPLES = """
- name: Run a job where its file says
  hosts: "{{ query('jobyard.core.targets', job_file) }}"
  gather_facts: false
  roles:
    - jobyard.core.job
"""

RETURN = """
_raw:
  description: Host names, in the inventory's order.
  type: list
  elements: str
"""

from functools import partial
from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.inventory.manager import InventoryManager
from ansible.plugins.lookup import LookupBase

from ..module_utils._job.errors import InvalidJob
from ..plugin_utils._jobfile import loading
from ..plugin_utils._play import hosts_of
from ..plugin_utils._programs.singa import hosts as singa_hosts
from ..plugin_utils._remote import rendered
from ..plugin_utils._report import current_report


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: dict[str, Any], **options: Any) -> list[str]:
        self.set_options(direct=options)
        try:
            return self._hosts(terms[0] if terms else None, variables)
        except InvalidJob as error:
            current_report().error(error)
            raise AnsibleLookupError(str(error)) from None

    def _hosts(self, file: str | None, variables: dict[str, Any]) -> list[str]:
        target, groups = self.get_option("target"), variables["groups"]
        if file:
            folder = self._templar.template(variables.get("__job_folder"))
            render = partial(rendered, self._templar)
            jobs = loading.load(str(file), render, self.get_option("set"), target, folder, is_launching=False)
            pools = dict.fromkeys(tuple(self._hosts_of_job(job["spec"], variables)) for job in jobs)
            # The largest first, so that a group keeps its order although another job names one of its hosts.
            return list(dict.fromkeys(host for pool in sorted(pools, key=len, reverse=True) for host in pool))
        if not target:
            hostvars = variables.get("hostvars")
            return [
                "localhost",
                *(host for host in groups["all"] if hostvars is None or "jobyard_backend" in hostvars[host]),
            ]
        return self._hosts_of_target(target, variables)

    def _hosts_of_job(self, spec: dict[str, Any], variables: dict[str, Any]) -> list[str]:
        listed = list(dict.fromkeys(singa_hosts.listed_hosts(spec, variables["groups"]["all"])))
        if listed and "target" not in spec:
            self._check_limit(variables, listed, "singa.hostfile", "its hosts")
            return listed
        return self._hosts_of_target(spec.get("target", "localhost"), variables)

    def _hosts_of_target(self, target: str | list[str], variables: dict[str, Any]) -> list[str]:
        groups = variables["groups"]
        for each in target if isinstance(target, list) else [target]:
            self._check_limit(variables, hosts_of(each, groups), "target", f'"{each}"')
        return hosts_of(target, groups)

    def _check_limit(self, variables: dict[str, Any], hosts: list[str], field: str, named: str) -> None:
        limit = variables.get("ansible_limit")
        if limit and not self._limited(variables["groups"], limit).intersection(hosts):
            raise InvalidJob(f"{field}: --limit {limit} leaves out all of {named}.")

    def _limited(self, groups: dict[str, Any], limit: str) -> set[str]:
        inventory = InventoryManager(self._loader, parse=False)
        for group, hosts in groups.items():
            inventory.add_group(group)
            for host in hosts:
                inventory.add_host(host, group)
        inventory.subset(limit)
        return {host.name for host in inventory.get_hosts(["all", "localhost"])}
