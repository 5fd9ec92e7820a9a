# GNU General Public License v3.0 or later (see COPYING)
# This is documentation only. The action plugin of the same name does the work.

from __future__ import annotations

DOCUMENTATION = """
module: job_info
author: The jobyard maintainers
version_added: 0.1.0
short_description: Read a job's record, log and outputs, or list jobs
description:
  - Reads what each host knows. Every member of a gang has the record; the log is on its first host.
  - A host that does not know the job returns no record, and does not fail.
  - The task reports a change only when it has written to O(dest).
attributes:
  diff_mode:
    support: N/A
    details: It changes no job.
extends_documentation_fragment:
  - jobyard.core.options
  - jobyard.core.options.info
seealso:
  - module: jobyard.core.host_job
  - module: jobyard.core.job_control
"""

EXAMPLES = """
- name: List the jobs
  jobyard.core.job_info:
  register: listing

- name: Wait for a job, showing its log, and fetch its outputs
  jobyard.core.job_info:
    name: pretrain
    wait: true
    timeout: 6h
    logs: true
    dest: results
  register: training
  failed_when: training.job.state != "succeeded"

- name: Fetch the model of the sweep's point with the highest accuracy
  jobyard.core.job_info:
    name: tune
    best: -accuracy
    outputs: [model.pt]
    dest: results
"""

RETURN = """
job:
  description: The run's record, as M(jobyard.core.host_job) returns it, or null if the host does not know the job.
  returned: when O(name) is given
  type: dict
jobs:
  description: The record of each job's latest run, after those of any runs that are active ahead of it.
  returned: success
  type: list
  elements: dict
log:
  description: The log, as it is shown. It is empty on a member of a gang other than the first.
  returned: when O(logs) is set and the host knows the job
  type: str
log_truncated:
  description: Whether RV(log) holds only the last 4 Mi characters.
  returned: with RV(log)
  type: bool
"""
