all:
  hosts:
    yarn:
      ansible_host: edge.example.org
      jobyard_backend: yarn
      jobyard_yarn:
        resource_managers: [http://rm1.example.org:8088, http://rm2.example.org:8088]
        webhdfs: http://namenode.example.org:9870
  vars:
    # The folder that holds SystemDS.jar, on the nodes and on this machine.
    jobyard_dml: {home: /opt/systemds}
