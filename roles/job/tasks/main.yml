---
- name: Read the job file and look for the job
  jobyard.core._survey:
    file: "{{ job_file | default(undef('Name the job file, as in -e job_file=job.yml.'), true) }}"
    target: "{{ job_target }}"
    set: "{{ job_set }}"
    folder: "{{ __job_folder | default(none) }}"
    launching: true
  register: __job_survey

- name: Run it
  ansible.builtin.import_tasks: rounds.yml
