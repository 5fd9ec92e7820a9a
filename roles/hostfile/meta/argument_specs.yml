---
argument_specs:
  main:
    short_description: Write a host file for MPI, DeepSpeed or SINGA from the inventory
    description:
      - A host's address is its C(jobyard_address), else its C(ansible_host), else its inventory name.
      - The listed hosts are looked up in the inventory and never contacted.
    author: The jobyard maintainers
    options:
      hostfile_path:
        description: The file to write. Missing folders above it are made.
        type: path
        required: true
      hostfile_hosts:
        description: Inventory names, in order. A host listed twice is written twice. Defaults to the play's hosts.
        type: list
        elements: str
      hostfile_dialect:
        description:
          - V(plain) writes C(address), V(openmpi) and V(deepspeed) C(address slots=N), and V(mpich) C(address:N).
          - V(singa) writes one address per process, assigned round robin.
        type: str
        choices: [plain, openmpi, deepspeed, mpich, singa]
        default: plain
      hostfile_slots:
        description: Processes per host. A listed host's own C(hostfile_slots) in the inventory comes first.
        type: int
        default: 1
      hostfile_template:
        description:
          - A Jinja2 template to render instead of a dialect.
          - It gets C(hostfile_entries), a list of mappings with C(name), C(address) and C(slots).
        type: str
        default: ""
