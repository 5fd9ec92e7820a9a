---
# verify.yml runs this with --check --diff -vvvv, and reads the output.
- name: Preview changes
  hosts: login
  gather_facts: false
  roles:
    - role: jobyard.core.hostfile
      hostfile_path: "{{ out }}/previewed/hosts"
      hostfile_hosts: [n1]
    - role: jobyard.core.job_env
      job_env_path: "{{ out }}/previewed/env.sh"
    - role: jobyard.core.job_env
      job_env_path: "{{ out }}/previewed/secrets.sh"
      job_env_vars:
        TOKEN: "{{ lookup('ansible.builtin.env', 'TOKEN', default=undef()) }}"
      diff: false
