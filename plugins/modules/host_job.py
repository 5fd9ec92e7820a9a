# GNU General Public License v3.0 or later (see COPYING)
# This is documentation only. The action plugin of the same name does the work.

from __future__ import annotations

DOCUMENTATION = """
module: host_job
author: The jobyard maintainers
version_added: 0.1.0
short_description: Run a job on one host, or as a gang on several
description:
  - Starts a job under a supervisor that needs no controller, and by default follows it to its end.
  - The play's hosts run one job together, on the first O(nodes) of them. Their processes start at the same moment, and
    the first failure stops them all.
  - The task is safe to repeat. It attaches to a run that is active, and does nothing if the same job has succeeded.
notes:
  - Ansible reads and templates the options before this module sees them. Quote values such as V(4:00:00) and V(1.10),
    and mark text that holds Jinja2's braces as C(!unsafe). Paths on the controller start at the playbook's folder.
  - All the play's hosts are first asked for the job. A new run goes only to those for which C(when) holds.
extends_documentation_fragment:
  - jobyard.core.options
  - jobyard.core.options.host_job
seealso:
  - module: jobyard.core.job_info
  - module: jobyard.core.job_control
"""

EXAMPLES = """
- name: Train on every host of the play, eight processes each
  jobyard.core.host_job:
    name: pretrain
    workdir: src
    run: python train.py
    nodes: all
    procs: 8
    secrets: [HF_TOKEN]
    time: 4h
  register: training

- name: Start a job and go on
  jobyard.core.host_job:
    name: index
    run: [python, -m, indexer, --all]
    wait: false
"""

RETURN = """
job:
  description: The run's record. The collection's C(docs/reference/record.md) lists all its keys.
  returned: on the job's hosts, unless the job was refused
  type: dict
  contains:
    name:
      description: The job's name.
      type: str
    run_number:
      description: The run's number, from 1.
      type: int
    state:
      description: V(pending), V(running), V(succeeded), V(failed), V(cancelled) or V(unknown).
      type: str
    reason:
      description: Why it failed, which is V(error), V(timeout), V(oom) or V(lost).
      type: str
    exit_code:
      description: The exit code of the first rank that failed, or 0.
      type: int
    message:
      description: What happened, in words.
      type: str
      sample: rank 5 on n2 exited with 7
    metrics:
      description: The numbers that the job has written into the file that O(metrics) names.
      type: dict
    job_dir:
      description: E(JOB_DIR) on the target.
      type: str
"""
