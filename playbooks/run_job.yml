---
- name: Let the next play see host variables
  hosts: localhost
  gather_facts: false
  tasks: []

- name: Run a job file
  hosts: >-
    {{ query('jobyard.core.targets', job_file | default(none),
             target=job_target | default(none), set=job_set | default([])) }}
  gather_facts: false
  strategy: linear
  tasks:
    # The role's arguments are checked as the job is read. Ansible's own check would be a further task.
    - name: Run the job
      ansible.builtin.import_role:
        name: jobyard.core.job
        rolespec_validate: false
      vars:
        __job_is_after_lookup: true
