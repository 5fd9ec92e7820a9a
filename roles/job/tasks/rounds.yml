---
- name: Submit
  ansible.builtin.import_tasks: launch.yml

- name: Go through the rounds that a file of several jobs may need
  ansible.builtin.include_tasks: round.yml
  loop: "{{ range(job_result.rounds) | list }}"
  loop_control:
    loop_var: __job_round
