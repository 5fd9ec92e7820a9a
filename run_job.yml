---
- name: Run a job file
  ansible.builtin.import_playbook: jobyard.core.run_job
