---
- name: Run the job
  jobyard.core._call:
    verb: run
    file: "{{ job_file | default(undef('Name the job file, as in -e job_file=job.yml.'), true) }}"
    target: "{{ job_target }}"
    is_after_lookup: "{{ __job_is_after_lookup | default(false) }}"
    options:
      set: "{{ job_set }}"
      again: "{{ job_again }}"
      wait: "{{ job_wait }}"
  register: job_result
