# About three hours of training, in links of one hour. One `jobyard run job.yml` carries it to its end.
name: pretrain
target: hpc
workdir: .
nodes: 1
resources: {gpus: 2}  # The inventory turns these into 24 CPUs, and refuses more than a node has.
time: 1h
retry: {timeout: 23, lost: 3}  # 24 links at most, and three more for lost nodes.
if_active: queue
resume: true  # An edit keeps JOB_DIR and the pinned environment.
pin:
  CONDA_ENV_NAME: ~/conda/shared
env:
  SWEEP_NAME: baseline, second try
  NUM_GPUS_PER_NODE: 2
  STEPS: 10000
setup: |
  export RUN_NAME=$JOB_NAME WORKING_DIR=$PWD
  export JOB_TIME_SEC=$((JOB_TIME_SEC - 15 * 60))
  ((JOB_TIME_SEC > 0)) || { echo "time must be over 15m, which are kept for saving."; exit 1; }
slurm:
  script: train.slurm
  output: logs/%x_%j.out
