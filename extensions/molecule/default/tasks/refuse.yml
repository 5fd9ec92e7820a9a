---
- name: Expect a refusal
  block:
    - name: Run the role
      ansible.builtin.include_role:
        name: jobyard.core.{{ item.role }}
      vars:
        hostfile_path: "{{ out }}/refused/file"
        hostfile_hosts: "{{ item.hosts | default(['n2']) }}"
        hostfile_dialect: "{{ item.dialect | default('plain') }}"
        hostfile_slots: "{{ item.slots | default(1) }}"
        job_env_path: "{{ out }}/refused/file"
        job_env_vars: "{{ item.env | default({}) }}"

    - name: Fail, since the role did not
      ansible.builtin.fail:
        msg: accepted
  rescue:
    - name: Compare the message
      ansible.builtin.assert:
        that: item.says in ansible_failed_result.msg
        fail_msg: Expected "{{ item.says }}" in "{{ ansible_failed_result.msg }}".
        quiet: true
