trainers:
  hosts:
    trainer1.example.org:
    trainer2.example.org:
  vars:
    jobyard_backend: host
