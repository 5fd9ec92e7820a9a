---
- name: Read the job file and look for the job
  jobyard.core._survey:
    file: "{{ job_file | default(undef('Name the job file, as in -e job_file=job.yml.'), true) }}"
    target: "{{ job_target }}"
    set: "{{ job_set }}"
    folder: "{{ __job_folder | default(none) }}"
    launching: true
  register: __job_survey

- name: Run the job
  jobyard.core._launch:
    again: "{{ job_again }}"
    wait: "{{ job_wait }}"
  vars:
    __job_survey_notes: "{{ __job_survey.notes }}"
  register: job_result
