all:
  hosts:
    yarn:
      ansible_host: edge.example.org
      jobyard_backend: yarn
      jobyard_yarn:
        resource_managers: [http://rm.example.org:8088]
        webhdfs: http://namenode.example.org:9870
      # jobyard moves no data between steps. This is one folder, as each cluster's nodes have mounted it.
      jobyard_env: {DATA: /mnt/shared/readings}
    slurm:
      ansible_host: login.example.org
      jobyard_backend: slurm
      jobyard_env: {DATA: /shared/readings}
