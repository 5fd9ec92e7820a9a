#!/bin/bash
#SBATCH --ntasks-per-node=1
set -euo pipefail

export PATH="$CONDA_ENV_NAME/bin:$PATH"
echo "$JOB_NAME ($SWEEP_NAME): $NUM_GPUS_PER_NODE GPUs, $SLURM_CPUS_PER_TASK CPUs, $JOB_TIME_SEC s, in $CONDA_ENV_NAME"

# A trainer goes here, and stops after $JOB_TIME_SEC. This one notes when it held the checkpoint.
srun bash -c 'echo "begin $SLURM_JOB_ID" >> checkpoint; sleep 5; echo "end $SLURM_JOB_ID" >> checkpoint'
