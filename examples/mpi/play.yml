---
# Starts mpiexec once, over all hosts of the group `mpi`:  ansible-playbook -i inventory.yml play.yml
- name: Run an MPI program
  hosts: mpi
  gather_facts: false
  vars:
    mpi_hostfile: ~/mpi-pi.hosts
  tasks:
    - name: Write MPICH's host file
      ansible.builtin.import_role:
        name: jobyard.core.hostfile
      vars:
        hostfile_path: "{{ mpi_hostfile }}"
        hostfile_dialect: mpich
        hostfile_slots: 2
      run_once: true

    # Every host gets the files and builds them. The first starts all the processes.
    - name: Start mpiexec
      jobyard.core.host_job:
        name: mpi-pi
        workdir: src
        nodes: all
        setup: mpicc -o pi pi.c
        # For SINGA 3 and later, drop the setup and write `python train_mpi.py` in place of ./pi.
        run: if ((NODE_RANK == 0)); then mpiexec -f {{ mpi_hostfile }} ./pi; fi
        time: 10m
