# GNU General Public License v3.0 or later (see COPYING)
# This is documentation only. The action plugin of the same name does the work.

from __future__ import annotations

DOCUMENTATION = """
module: htcondor_submit
author: The jobyard maintainers
version_added: 0.2.0
short_description: Run a job on HTCondor
description:
  - Submits a command with condor_submit, and by default follows it to its end.
  - It can be repeated, and goes on without a controller, as M(jobyard.core.slurm_submit) does.
  - In check mode, C(job.request) holds the command and the submit file.
notes:
  - The play's first host submits. It needs C(jobyard_backend=htcondor), and must share C(jobyard_home) with the nodes.
  - C(jobyard_htcondor) holds a site's defaults for O(htcondor).
extends_documentation_fragment:
  - jobyard.core.options
  - jobyard.core.options.htcondor_submit
seealso:
  - module: jobyard.core.job_info
  - module: jobyard.core.job_control
"""

EXAMPLES = """
- name: Train on two nodes, through up to five time limits
  jobyard.core.htcondor_submit:
    name: train
    workdir: src
    run: python train.py
    nodes: 2
    resources: {cpus: 8, memory: 32G}
    time: 4h
    retry: {timeout: 5}
    htcondor: {accounting_group: vision}
"""

RETURN = """
job:
  description: The run's record, as M(jobyard.core.host_job) returns it. Its C(native_id) is HTCondor's job id.
  returned: unless the job was refused
  type: dict
"""
