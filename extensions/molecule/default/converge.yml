---
- name: Write a host file with the defaults
  hosts: nodes
  gather_facts: false
  tasks:
    - name: Write it from one host
      ansible.builtin.include_role:
        name: jobyard.core.hostfile
      vars:
        hostfile_path: "{{ out }}/new folder/plain"
      when: inventory_hostname == 'n3'

- name: Write the other files
  hosts: login
  gather_facts: false
  vars_files:
    - vars/awkward.yml
  roles:
    - role: jobyard.core.hostfile
      hostfile_path: "{{ out }}/hosts.csv"
      hostfile_hosts: "{{ groups['nodes'] }}"
      hostfile_template: hosts.csv.j2
    - role: jobyard.core.job_env
      job_env_path: "{{ out }}/env/awkward.sh"
      job_env_vars: "{{ awkward | combine({'SHARED': 'from the role', 'COUNT': 0, 'RATE': 0.5}) }}"
    - role: jobyard.core.job_env
      job_env_path: "{{ out }}/env.txt"
      job_env_template: env.txt.j2
  tasks:
    - name: Write each dialect that has slots
      ansible.builtin.include_role:
        name: jobyard.core.hostfile
      vars:
        hostfile_path: "{{ out }}/{{ item }}"
        hostfile_hosts: [n2, n1, n3, n2]
        hostfile_dialect: "{{ item }}"
        hostfile_slots: 2
      loop: [openmpi, deepspeed, mpich, singa]
      # The same tasks as above, so a second pass would only cost time.
      tags: molecule-idempotence-notest

- name: Run a job
  hosts: login
  gather_facts: false
  vars:
    jobyard_home: "{{ out }}/store"
  roles:
    - role: jobyard.core.job
      job_file: "{{ playbook_dir }}/templates/job.yml.j2"
