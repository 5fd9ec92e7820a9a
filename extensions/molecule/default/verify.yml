---
- name: Check what was written
  hosts: login
  gather_facts: false
  vars_files:
    - vars/awkward.yml
  tasks:
    - name: Compare the files
      ansible.builtin.assert:
        that: found == item.value
        fail_msg: Found {{ found | to_json }}.
        quiet: true
      vars:
        found: "{{ lookup('ansible.builtin.file', out ~ '/' ~ item.key, rstrip=false) }}"
        files:
          new folder/plain: |
            n1-fabric.invalid
            n2-admin.invalid
            n3
          runs.txt: |
            count kept
          openmpi: &slots |
            n2-admin.invalid slots=2
            n1-fabric.invalid slots=3
            n3 slots=2
            n2-admin.invalid slots=2
          deepspeed: *slots
          mpich: |
            n2-admin.invalid:2
            n1-fabric.invalid:3
            n3:2
            n2-admin.invalid:2
          singa: |
            n2-admin.invalid
            n1-fabric.invalid
            n3
            n2-admin.invalid
            n2-admin.invalid
            n1-fabric.invalid
            n3
            n2-admin.invalid
            n1-fabric.invalid
          hosts.csv: |
            n1,n1-fabric.invalid,6
            n2,n2-admin.invalid,2
            n3,n3,2
          env.txt: |
            SHARED: from the inventory
            SITE: kept
      loop: "{{ files | dict2items }}"
      loop_control:
        label: "{{ item.key }}"

    # printenv is a child process, so it sees only what was exported. base64 guards the line ends.
    - name: Source the environment file in bash and compare bytes
      ansible.builtin.command:
        argv: "{{ ['bash', '-euc', script, 'bash', out ~ '/env/awkward.sh'] + expected | list }}"
        expand_argument_vars: false
      vars:
        script: source "$1"; shift; for name; do printenv "$name" | base64 | tr -d '\n'; echo; done
        expected: "{{ awkward | combine({'SITE': 'kept', 'SHARED': 'from the role', 'COUNT': '0', 'RATE': '0.5'}) }}"
        newline: "\n"
      register: sourced
      changed_when: false
      failed_when: sourced.stdout_lines != expected.values() | product([newline]) | map('join') | map('b64encode') | list

    - name: Check that only the owner can read it
      ansible.builtin.stat:
        path: "{{ out }}/env/awkward.sh"
      register: env_file
      failed_when: env_file.stat.mode != '0600'

- name: Check the refusals
  hosts: login
  gather_facts: false
  tasks:
    - name: Give bad input
      ansible.builtin.include_tasks: tasks/refuse.yml
      loop:
        - {role: hostfile, hosts: [], says: is empty or not a list}
        - {role: hostfile, hosts: "n1,n2", says: is empty or not a list}
        - {role: hostfile, hosts: [n1, n9, nodes], says: "no host n9, nodes."}
        - {role: hostfile, hosts: [n1, n2, broken], slots: 0, says: "hostfile_slots: n2 has 0, broken has -1."}
        - {role: hostfile, dialect: lam, says: hostfile_dialect must be one of}
        - {role: job_env, env: A=1, says: job_env_vars is not a mapping}
        - role: job_env
          env: {1A: x, A-B: x, "A\n": x, "": x, true: x, FINE: x}
          says: 'name: "1A", "A-B", "A\n", "", true.'
        - role: job_env
          env: {FLAG: true, NOTHING: null, LIST: [1], MAP: {a: 1}, FINE: 1}
          says: "number: FLAG, NOTHING, LIST, MAP."
        - {role: job_env, env: {BINARY: "a\0b", FINE: x00}, says: "hold: BINARY."}
      loop_control:
        label: "{{ item.says }}"

- name: Check that one host's slots do not become another's
  hosts: n1
  gather_facts: false
  tasks:
    - name: Write from the only host that has slots
      ansible.builtin.include_tasks: tasks/refuse.yml
      loop:
        - {role: hostfile, hosts: [n1, n2], slots: 3, says: but not for n2.}

- name: Check the previews
  hosts: login
  gather_facts: false
  tasks:
    - name: Run in check and diff mode
      ansible.builtin.command:
        cmd: ansible-playbook --inventory inventory/hosts.yml --check --diff -vvvv preview.yml
        chdir: "{{ playbook_dir }}"
      environment:
        TOKEN: swordfish
      register: preview
      changed_when: false

    - name: Find the changes in the output, but not the secret
      ansible.builtin.assert:
        that:
          - "'+n1-fabric.invalid' in preview.stdout"
          - "'+export SITE=kept' in preview.stdout"
          - "'changed=6' in preview.stdout"
          - "'swordfish' not in preview.stdout ~ preview.stderr"
        quiet: true

    - name: Check that neither a preview nor a refusal wrote anything
      ansible.builtin.assert:
        that: (out ~ '/' ~ item) is not exists
        quiet: true
      loop: [previewed, refused]
