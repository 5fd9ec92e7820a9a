all:
  hosts:
    yarn:
      ansible_host: edge.example.org
      jobyard_backend: yarn
      jobyard_yarn:
        resource_managers: [http://rm.example.org:8088]
        webhdfs: http://namenode.example.org:9870
    slurm:
      ansible_host: login.example.org
      jobyard_backend: slurm
