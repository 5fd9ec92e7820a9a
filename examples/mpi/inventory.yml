mpi:
  hosts:
    node01.example.org:
    node02.example.org:
  vars:
    jobyard_backend: host
