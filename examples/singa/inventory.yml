singa:
  hosts:
    node01: {ansible_host: node01.example.org}
    node02: {ansible_host: node02.example.org}
    node03: {ansible_host: node03.example.org}
  vars:
    jobyard_backend: host
    jobyard_singa: {home: /opt/singa}
