# For Slurm only. At the warning Lightning saves and calls `scontrol requeue`, so the job needs no retry.
name: lightning-requeue
target: hpc
workdir: .
run: python train.py --requeue
framework: lightning
nodes: 2
procs: 1  # Without procs, Lightning does not requeue.
time: 2m
checkpoint: {before: 30s, signal: USR1}
