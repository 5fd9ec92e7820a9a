# Each step ships a folder of its own, so that an edit to the trainer does not prepare the data again.
- name: prepare
  target: yarn
  workdir: prepare
  run: python3 prepare.py "$DATA"
  nodes: 2
  resources: {memory: 512M}

- name: train
  target: slurm
  after: [prepare]
  workdir: train
  run: python3 train.py "$DATA"
  time: 10m
  outputs: [model.json]
