---
requires_ansible: ">=2.16.0"
action_groups:
  # These take a job's fields, again and wait. Each passes over the blocks of other back ends.
  submit:
    - gridengine_submit
    - host_job
    - htcondor_submit
    - paddlecloud_job
    - singa_job
    - slurm_submit
    - yarn_launch
  # All take name and wait.
  all:
    - metadata:
        extend_group:
          - submit
    - job_control
    - job_info
