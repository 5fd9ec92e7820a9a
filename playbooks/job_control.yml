---
- name: Let the next play see host variables
  hosts: localhost
  gather_facts: false
  tasks: []

- name: Cancel, retry or remove a job
  hosts: "{{ query('jobyard.core.targets', job_file | default(none), target=job_target | default(none)) }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Act on the job
      jobyard.core._call:
        verb: control
        file: "{{ job_file | default(none) }}"
        name: "{{ job_name | default(none) }}"
        target: "{{ job_target | default(none) }}"
        is_after_lookup: true
        options:
          run: "{{ job_run | default(none) }}"
          operation: "{{ job_operation }}"
          force: "{{ job_force | default(false) }}"
          purge: "{{ job_purge | default(false) }}"
          older_than: "{{ job_older_than | default(none) }}"
          set: "{{ job_set | default(none) }}"
          wait: "{{ job_wait | default(true) }}"
