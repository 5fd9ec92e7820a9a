---
all:
  vars:
    # The addresses below are only text for the host files: every task runs here.
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    out: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY', default=undef()) }}/out"
  hosts:
    login:
      jobyard_env:
        SITE: kept
        SHARED: from the inventory
    broken:
      hostfile_slots: -1
  children:
    nodes:
      hosts:
        n1:
          jobyard_address: n1-fabric.invalid
          ansible_host: n1-admin.invalid
          hostfile_slots: 3
        n2:
          ansible_host: n2-admin.invalid
        n3:
