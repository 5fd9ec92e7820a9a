---
# The command and Python run this, and send their calls to its one task.
- name: Serve the jobyard command or Python
  hosts: localhost
  gather_facts: false
  strategy: linear
  tasks:
    - name: Take calls until the session ends
      jobyard.core._session:
      run_once: true
      timeout: 0
      debugger: never
      # localhost inherits the variables of `all`, whose templates may work only for real hosts, and Ansible would
      # expand these for a connection that is never used. The action drops them before it looks at any host.
      vars:
        ansible_connection: local
        ansible_connection_user: nobody
        ansible_ssh_host: localhost
        ansible_ssh_user: nobody
        ansible_ssh_pass: ""
        ansible_ssh_port: 22
        ansible_ssh_private_key_file: ""
        ansible_ssh_timeout: 10
        ansible_ssh_pipelining: false
        ansible_pipelining: false
        ansible_module_compression: ZIP_DEFLATED
        ansible_docker_extra_args: ""
        ansible_network_os: ""
        ansible_shell_type: sh
        ansible_shell_executable: /bin/sh
        ansible_admin_users: []
        ansible_common_remote_group: ""
        ansible_system_tmpdirs: [/tmp]
        ansible_remote_tmp: /tmp
        ansible_async_dir: /tmp
        ansible_become: false
        ansible_become_method: sudo
        ansible_become_user: nobody
        ansible_become_password: ""
        ansible_become_exe: sudo
        ansible_become_flags: ""
