---
# Argument specs let a string pass for a list, and hand it on unconverted.
- name: Require a list of hosts
  ansible.builtin.assert:
    that: hostfile_hosts is sequence and hostfile_hosts is not string and hostfile_hosts | length > 0
    fail_msg: hostfile_hosts is empty or not a list. Write [n1, n2], or use groups['NAME'].
    quiet: true

- name: Require hosts that the inventory knows
  ansible.builtin.assert:
    that: __hostfile_unknown == []
    fail_msg: >-
      hostfile_hosts: the inventory has no host {{ __hostfile_unknown | join(', ') }}.
      Use inventory names, or groups['NAME'] for a group.
    quiet: true
  vars:
    __hostfile_unknown: "{{ hostfile_hosts | reject('in', hostvars) | unique }}"

- name: Require at least one slot per host
  ansible.builtin.assert:
    that: __hostfile_invalid == []
    fail_msg: >-
      hostfile_slots: {{ __hostfile_invalid | map('join', ' has ') | join(', ') }}.
      Write a whole number, 1 or more.
    quiet: true
  vars:
    __hostfile_invalid: "{{ hostfile_hosts | zip(__hostfile_slots) | rejectattr('1', 'match', '[1-9][0-9]*$') }}"

# This host's inventory value hides the role's default, and would silently become that of the others.
- name: Require slots for every host if this one has its own
  ansible.builtin.assert:
    that: __hostfile_unset == []
    fail_msg: >-
      hostfile_slots is set for {{ inventory_hostname }}, which writes the file, but not for
      {{ __hostfile_unset | join(', ') }}. Set it for them too, or for the group all.
    quiet: true
  vars:
    __hostfile_unset: >-
      {{ __hostfile_hostvars | rejectattr('hostfile_slots', 'defined') | map(attribute='inventory_hostname') | unique }}
  when: hostvars[inventory_hostname].get('hostfile_slots') == hostfile_slots

# No mode: the folder may exist, and be the user's home or /tmp.
- name: Make the folder  # noqa: risky-file-permissions
  ansible.builtin.file:
    path: "{{ hostfile_path | dirname or '.' }}"
    state: directory

- name: Write the host file
  ansible.builtin.template:
    src: "{{ hostfile_template or __hostfile_templates[hostfile_dialect] }}"
    dest: "{{ hostfile_path }}"
    mode: "0644"
  vars:
    hostfile_entries: "{{ __hostfile_entries }}"
