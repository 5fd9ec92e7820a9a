all:
  hosts:
    hpc:
      ansible_host: login.example.org
      jobyard_backend: slurm
      jobyard_limits: {gpus_per_node: 8, cpus_per_node: 96, cpus_per_gpu: 12}
