# GNU General Public License v3.0 or later (see COPYING)
# This is documentation only. The action plugin of the same name does the work.

from __future__ import annotations

DOCUMENTATION = """
module: singa_job
author: The jobyard maintainers
version_added: 0.1.0
short_description: Run an Apache SINGA 0.x job on the play's hosts
description:
  - Takes the place of C(singa-run.sh). It counts the processes in the job conf, assigns them round robin to the play's
    hosts or those of a host file, starts them at the same moment, and by default follows the job to its end.
  - The first failure stops all processes. A further attempt resumes from the last checkpoint, as does O(resume).
  - The task is safe to repeat. It attaches to a run that is active, and does nothing if the same job has succeeded.
requirements:
  - The Python library protobuf on the controller
  - SINGA on every host, and a ZooKeeper that its C(conf/singa.conf) names
notes:
  - The play's first host leads every run, also one that gives it no process. It has the log, the cursor and SINGA's
    C(job-info) folder.
  - All the play's hosts are first asked for the job.
  - C(jobyard_singa) holds a site's defaults for O(singa.home), O(singa.exec) and O(singa.pass_host).
  - Paths on the controller start at the playbook's folder.
  - For SINGA 3 and later, start C(mpiexec) with M(jobyard.core.host_job). See C(docs/reference/singa.md).
extends_documentation_fragment:
  - jobyard.core.options
  - jobyard.core.options.singa_job
seealso:
  - module: jobyard.core.job_info
  - module: jobyard.core.job_control
"""

EXAMPLES = """
- name: Train with as many processes as the conf asks for
  jobyard.core.singa_job:
    name: cifar10
    singa:
      home: /opt/singa
      conf: cifar10/job.conf
    retry: {error: 2}

- name: Go on from the last checkpoint with a driver of one's own, on the hosts of a host file
  jobyard.core.singa_job:
    name: rnnlm
    resume: true
    singa:
      home: /opt/singa
      exec: examples/rnnlm/rnnlm.bin
      conf: rnnlm/job.conf
      hostfile: hostfile
    wait: false
"""

RETURN = """
job:
  description:
    - The run's record, as M(jobyard.core.host_job) returns it.
    - Once the processes have started, its C(singa) holds C(job_id), C(job_info) and C(processes).
  returned: on the job's hosts, unless the job was refused
  type: dict
"""
