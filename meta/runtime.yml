---
requires_ansible: ">=2.16.0"
action_groups:
  # These take the same options: a job's fields, again and wait.
  submit:
    - host_job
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
