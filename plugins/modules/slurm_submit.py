# GNU General Public License v3.0 or later (see COPYING)
# This is documentation only. The action plugin of the same name does the work.

from __future__ import annotations

DOCUMENTATION = """
module: slurm_submit
author: The jobyard maintainers
version_added: 0.1.0
short_description: Run a job on Slurm, through a login node
description:
  - Submits a command or an existing batch script with sbatch, and by default follows it to its end.
  - The task is safe to repeat. It attaches to a run that is active, and does nothing if the same job has succeeded.
  - With O(checkpoint) and O(retry), the job goes on through wall limits and lost nodes without a controller.
  - In check mode, C(job.request) holds the sbatch command, the batch script and Slurm's own verdict on them.
notes:
  - The play's first host submits. It must share C(jobyard_home) with the compute nodes.
  - C(jobyard_slurm) holds a site's default options, and C(jobyard_limits) its limits.
  - Set C(jobyard_backend=slurm) for the host, or M(jobyard.core.job_info) and M(jobyard.core.job_control) will not look
    for the job in Slurm.
  - Ansible reads and templates the options before this module sees them. Quote values such as V(4:00:00) and V(1.10),
    and mark text that holds Jinja2's braces as C(!unsafe). Paths on the controller start at the playbook's folder.
extends_documentation_fragment:
  - jobyard.core.options
  - jobyard.core.options.slurm_submit
seealso:
  - module: jobyard.core.job_info
  - module: jobyard.core.job_control
"""

EXAMPLES = """
- name: Train on two nodes for up to 24 further wall limits
  jobyard.core.slurm_submit:
    name: pretrain
    workdir: src
    run: python train.py
    nodes: 2
    procs: 8
    resources: {cpus: 96, gpus: 8, memory: 400G}
    time: 4h
    checkpoint: {before: 15m, signal: USR1}
    retry: {timeout: 24, lost: 3}
    slurm: {partition: gpu}
    wait: false

- name: Queue an existing batch script behind the last run
  jobyard.core.slurm_submit:
    name: finetune
    if_active: queue
    again: true
    slurm:
      script: finetune.slurm
      args: [--epochs, "3"]
"""

RETURN = """
job:
  description: The run's record, as M(jobyard.core.host_job) returns it. Its C(native_id) is Slurm's job id.
  returned: unless the job was refused
  type: dict
"""
