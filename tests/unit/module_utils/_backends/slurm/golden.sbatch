#!/bin/bash
# Train the model.
#SBATCH --partition gpu
#SBATCH -N 2   # two nodes

#SBATCH --output=logs/%x/%j.out
exec 3>&2 2>>'/home/a b/1/supervisor.log'
exec /usr/bin/python3 -IS '/home/a b/runtime.pyz' slurm '/home/a b/1'
