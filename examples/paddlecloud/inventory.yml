all:
  hosts:
    paddlecloud:
      ansible_connection: local
      ansible_python_interpreter: "{{ ansible_playbook_python }}"
      jobyard_backend: paddlecloud
      jobyard_paddlecloud:
        group: research
        version: paddle-fluid-v1.7.1
