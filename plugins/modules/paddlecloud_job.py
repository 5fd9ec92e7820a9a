# GNU General Public License v3.0 or later (see COPYING)
# This is documentation only. The action plugin of the same name does the work.

from __future__ import annotations

DOCUMENTATION = """
module: paddlecloud_job
author: The jobyard maintainers
version_added: 0.1.0
short_description: Run a job on PaddleCloud, through its client
description:
  - Packages a job, submits it with the C(paddlecloud) client on the target, and by default follows it to its end.
  - The job is a command and a O(workdir), or PaddleRec's C(backend.yaml) in either of its formats.
  - The task is safe to repeat. It attaches to a run that is active, and does nothing if the same job has succeeded.
  - In check mode, C(job.request) holds the client's command, the job conf and the nodes' script, without credentials.
notes:
  - This module has not met the live service. C(docs/reference/paddlecloud.md) lists what is unconfirmed.
  - jobyard's supervisor does not run there. Options that need it, such as C(retry), C(checkpoint), C(secrets) and
    C(outputs), are refused, and a job that the client has sent twice is killed rather than prevented.
  - C(jobyard_paddlecloud) holds a site's defaults. Set C(jobyard_backend=paddlecloud) for the host, or
    M(jobyard.core.job_info) and M(jobyard.core.job_control) will not look for the job there.
  - Ansible reads and templates the options before this module sees them. Quote values such as V(4:00:00), and mark
    text that holds Jinja2's braces as C(!unsafe). Paths on the controller start at the playbook's folder.
extends_documentation_fragment:
  - jobyard.core.options
  - jobyard.core.options.paddlecloud_job
seealso:
  - module: jobyard.core.job_info
  - module: jobyard.core.job_control
"""

EXAMPLES = """
- name: Train on two GPU nodes of a Kubernetes cluster
  jobyard.core.paddlecloud_job:
    name: ranker
    workdir: src
    run: python -m paddle.distributed.launch train.py
    nodes: 2
    resources: {gpus: 8, memory: 200G}
    time: 12h
    paddlecloud:
      cluster_type: k8s
      group: research
      config:
        fs_name: afs://fs.example.com:9902
        fs_ugi: "{{ vault_fs_ugi }}"
        output_path: /user/me/ranker

- name: Submit what PaddleRec would, and go on
  jobyard.core.paddlecloud_job:
    name: ctr
    paddlecloud: {backend_yaml: models/ctr/backend.yaml}
    wait: false
"""

RETURN = """
job:
  description: The run's record, as M(jobyard.core.host_job) returns it. Its C(native_id) is PaddleCloud's job id.
  returned: unless the job was refused
  type: dict
"""
