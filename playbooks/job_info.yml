---
- name: Let the next play see host variables
  hosts: localhost
  gather_facts: false
  tasks: []

- name: Read jobs
  hosts: "{{ query('jobyard.core.targets', job_file | default(none), target=job_target | default(none)) }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Read the job
      jobyard.core._call:
        verb: info
        file: "{{ job_file | default(none) }}"
        name: "{{ job_name | default(none) }}"
        target: "{{ job_target | default(none) }}"
        is_after_lookup: true
        options:
          run: "{{ job_run | default(none) }}"
          wait: "{{ job_wait | default(false) }}"
          timeout: "{{ job_timeout | default(none) }}"
          logs: "{{ job_logs | default(false) }}"
          attempt: "{{ job_attempt | default(none) }}"
          rank: "{{ job_rank | default(none) }}"
          tail: "{{ job_tail | default(none) }}"
          point: "{{ job_point | default(none) }}"
          timelines: "{{ job_timelines | default(false) }}"
          sort: "{{ job_sort | default(none) }}"
          best: "{{ job_best | default(none) }}"
          dest: "{{ job_dest | default(none) }}"
          outputs: "{{ job_outputs | default(none) }}"
