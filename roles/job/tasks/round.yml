---
- name: Follow the jobs
  jobyard.core._watch:
    wait: "{{ job_wait }}"
  vars:
    __job_survey_notes: "{{ __job_survey.notes }}"

- name: Submit the jobs whose turn has come, or sum up
  ansible.builtin.import_tasks: launch.yml
