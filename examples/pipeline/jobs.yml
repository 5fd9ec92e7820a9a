# Each step ships a folder of its own, so that an edit to the trainer does not prepare the data again.
# jobyard moves no data between steps. DATA is one folder, as each cluster's nodes have mounted it.
# It is in env, and so in the fingerprint: with another folder, the steps run again.
- name: prepare
  target: yarn
  workdir: prepare
  run: python3 prepare.py "$DATA"
  env: {DATA: /mnt/shared/readings}
  nodes: 2
  resources: {memory: 512M}

- name: train
  target: slurm
  after: [prepare]
  workdir: train
  run: python3 train.py "$DATA"
  env: {DATA: /shared/readings}
  time: 10m
  outputs: [model.json]
