# GNU General Public License v3.0 or later (see COPYING)
# This is documentation only. The action plugin of the same name does the work.

from __future__ import annotations

DOCUMENTATION = """
module: job_control
author: The jobyard maintainers
version_added: 0.1.0
short_description: Cancel, retry or remove a job
description:
  - Acts on the job of this name on the play's hosts. Cancelling or removing a job that is not there changes nothing.
  - A retry needs every host that the job ran on in the play, one of them first. It reads the secrets anew.
extends_documentation_fragment:
  - jobyard.core.options
  - jobyard.core.options.control
seealso:
  - module: jobyard.core.host_job
  - module: jobyard.core.job_info
"""

EXAMPLES = """
- name: Stop a job
  jobyard.core.job_control:
    name: pretrain
    operation: cancel

- name: Run it again with more time
  jobyard.core.job_control:
    name: pretrain
    operation: retry
    set: [time=8h]

- name: Forget it, checkpoints included
  jobyard.core.job_control:
    name: pretrain
    operation: remove
    purge: true

- name: Forget every run that ended more than a month ago
  jobyard.core.job_control:
    operation: remove
    older_than: 30d
"""

RETURN = """
job:
  description: The run's record, as M(jobyard.core.host_job) returns it, or null if the host does not know the job.
  returned: success
  type: dict
jobs:
  description: The latest record of each job that was looked at, as it was before. C(changed) says if it lost a run.
  returned: with O(older_than)
  type: list
  elements: dict
disk:
  description:
    - For each job, its C(name), the C(host), the numbers of the C(removed_runs), C(freed_bytes) and C(kept_bytes).
    - An entry whose C(name) is null is for the snapshots and runtimes that the host's jobs share.
  returned: for V(remove), if the host knows the job
  type: list
  elements: dict
"""
