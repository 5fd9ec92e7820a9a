# An existing batch script, queued behind its namesake. Each `jobyard run job.yml --again` adds one more hour.
name: pretrain
target: hpc
workdir: .
nodes: 1
resources: {gpus: 2}  # The inventory turns these into 24 CPUs, and refuses more than a node has.
time: 1h
checkpoint: {before: 15m}  # JOB_TIME_SEC is 2700.
if_active: queue
resume: true  # An edit keeps JOB_DIR and the pinned environment.
pin:
  CONDA_ENV_NAME: ~/conda/shared
env:
  SWEEP_NAME: baseline, second try
  NUM_GPUS_PER_NODE: 2
slurm:
  script: train.slurm
  array: 1-1%1
  output: logs/%x_%j.out
