---
- name: Run a job file
  hosts: >-
    {{ query('jobyard.core.targets', job_file | default(none),
             target=job_target | default(none), set=job_set | default([])) }}
  gather_facts: false
  tasks:
    # The role's arguments are checked as the job is read. Ansible's own check would cost a fork for each host.
    - name: Run the job
      ansible.builtin.import_role:
        name: jobyard.core.job
        rolespec_validate: false
