#!/bin/bash
#SBATCH --ntasks-per-node=1
set -euo pipefail

export PATH="$CONDA_ENV_NAME/bin:$PATH"
echo "$NUM_GPUS_PER_NODE GPUs and $SLURM_CPUS_PER_TASK CPUs, in $CONDA_ENV_NAME"
srun python3 train.py --steps "$STEPS"

# The trainer exits with 0 whether it is finished or out of time. 75 asks jobyard for another link.
step=$(cat "$WORKING_DIR/checkpoints/$RUN_NAME/step")
((step >= STEPS)) || exit 75
