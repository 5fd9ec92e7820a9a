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

import os
from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from ..module_utils._job.errors import InvalidJob
from ..plugin_utils._jobfile import loading
from ..plugin_utils._transport import versions
from ..plugin_utils._transport.play import RENDERED_BY_LOOKUP, host_chooser


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: dict[str, Any], **options: Any) -> list[str]:
        self.set_options(direct=options)
        try:
            return self._hosts(terms[0] if terms else None, variables)
        except InvalidJob as error:
            raise AnsibleLookupError(str(error)) from None

    def _hosts(self, file: object, variables: dict[str, Any]) -> list[str]:
        target, settings, hostvars = self.get_option("target"), self.get_option("set"), variables.get("hostvars")
        jobs = loading.load(str(file), os.getcwd(), self._render, settings, target, is_launching=False) if file else []

        def has_backend(host: str) -> bool:
            return hostvars is None or "jobyard_backend" in hostvars[host]

        chooser = host_chooser(variables["groups"], has_backend, variables.get("ansible_limit"), self._loader)
        return chooser.hosts([job["spec"] for job in jobs], target)

    def _render(self, template: str) -> str:
        RENDERED_BY_LOOKUP[template] = versions.render(self._templar, template)
        return RENDERED_BY_LOOKUP[template]
