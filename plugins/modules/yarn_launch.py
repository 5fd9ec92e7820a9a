# GNU General Public License v3.0 or later (see COPYING)
# This is documentation only. The action plugin of the same name does the work.

from __future__ import annotations

DOCUMENTATION = """
module: yarn_launch
author: The jobyard maintainers
version_added: 0.1.0
short_description: Run a job in containers on Hadoop YARN
description:
  - Stages a job over WebHDFS, submits it to the ResourceManager over REST, and by default follows it to its end.
  - Each of the job's O(nodes) is one container. They start together, or not at all.
  - The task is safe to repeat. It attaches to a run that is active, and does nothing if the same job has succeeded.
  - In check mode, C(job.request) holds the application and its containers, checked against the cluster's maximum.
notes:
  - The play's first host submits, and keeps the job's records. It needs neither Java nor Hadoop. For Kerberos it needs
    a ticket and the Python package C(gssapi).
  - The nodes need C(python3), or the Python that C(jobyard_python) names.
  - C(jobyard_yarn) holds a site's defaults for O(yarn).
  - Set C(jobyard_backend=yarn) for the host, or M(jobyard.core.job_info) and M(jobyard.core.job_control) will not look
    for the job in YARN.
  - To fall back to another target when YARN is away, give a list as C(target) in a job file, and use the role C(job).
extends_documentation_fragment:
  - jobyard.core.options
  - jobyard.core.options.yarn_launch
seealso:
  - module: jobyard.core.job_info
  - module: jobyard.core.job_control
"""

EXAMPLES = """
- name: Train in two containers
  jobyard.core.yarn_launch:
    name: digits
    workdir: src
    run: python train.py
    nodes: 2
    resources: {cpus: 4, memory: 8G}
    retry: {lost: 2}
    outputs: [model.pt]
    yarn:
      resource_managers: [http://rm1.example.com:8088, http://rm2.example.com:8088]
      webhdfs: http://namenode.example.com:9870
      queue: research

- name: Run a DML script
  jobyard.core.yarn_launch:
    name: regression
    dml:
      script: regression.dml
      args: {rows: "100000"}
      home: /opt/systemds
    resources: {memory: 6G}

- name: Run a DML script whose paths all mean HDFS
  jobyard.core.yarn_launch:
    name: scores
    dml:
      script: score.dml
      args: [data/X.csv, scores.csv]
      options: [-stats]
      filesystem: hdfs
"""

RETURN = """
job:
  description: The run's record, as M(jobyard.core.host_job) returns it. Its C(native_id) is the application's id.
  returned: unless the job was refused
  type: dict
"""
