---
- name: Let the next play see host variables
  hosts: localhost
  gather_facts: false
  tasks: []

- name: Check the targets, for the command jobyard doctor
  hosts: "{{ query('jobyard.core.targets', target=job_target | default(none)) }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Examine each host
      jobyard.core._doctor:
        step: examine
        target: "{{ job_target | default(none) }}"
        timeout: "{{ job_timeout | default(none) }}"
      register: __job_doctor

    - name: Have the hosts call each other
      jobyard.core._doctor:
        step: reach
        notes: "{{ __job_doctor.notes }}"

    - name: Clear away, run a job if one is wanted, and report
      jobyard.core._doctor:
        step: conclude
        timeout: "{{ job_timeout | default(none) }}"
        notes: "{{ __job_doctor.notes }}"
