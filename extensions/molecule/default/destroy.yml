---
- name: Clean up
  hosts: login
  gather_facts: false
  tasks:
    - name: Remove what the roles wrote
      ansible.builtin.file:
        path: "{{ out }}"
        state: absent
