# GNU General Public License v3.0 or later (see COPYING)
# This is documentation only. The action plugin of the same name does the work.

from __future__ import annotations

DOCUMENTATION = """
module: gridengine_submit
author: The jobyard maintainers
version_added: 0.2.0
short_description: Run a job on Grid Engine
description:
  - Submits a command or an existing batch script with qsub, and by default follows it to its end.
  - It can be repeated, and goes on without a controller, as M(jobyard.core.slurm_submit) does.
  - In check mode, C(job.request) holds the qsub command, the batch script and Grid Engine's verdict.
notes:
  - The first host submits. It needs C(jobyard_backend=gridengine), and must share C(jobyard_home) with the nodes.
  - C(jobyard_gridengine) holds a site's defaults for O(gridengine).
extends_documentation_fragment:
  - jobyard.core.options
  - jobyard.core.options.gridengine_submit
seealso:
  - module: jobyard.core.job_info
  - module: jobyard.core.job_control
"""

EXAMPLES = """
- name: Train on two nodes, through up to five time limits
  jobyard.core.gridengine_submit:
    name: train
    workdir: src
    run: python train.py
    nodes: 2
    resources: {cpus: 8, memory: 32G}
    time: 4h
    retry: {timeout: 5}
    gridengine: {queue: long.q}
"""

RETURN = """
job:
  description: The run's record, as M(jobyard.core.host_job) returns it. Its C(native_id) is Grid Engine's job id.
  returned: unless the job was refused
  type: dict
"""
