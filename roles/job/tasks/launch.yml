---
- name: Run the job
  jobyard.core._launch:
    again: "{{ job_again }}"
    wait: "{{ job_wait }}"
  vars:
    __job_survey_notes: "{{ __job_survey.notes }}"
  register: job_result

# Unlike a task that is skipped, this costs no fork.
- name: Stop unless a further round follows
  ansible.builtin.meta: end_role
  when: not job_result.rounds | default(0)
