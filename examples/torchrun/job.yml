# One training of four workers. It has two minutes of work and 90 s to an attempt, so it saves and resumes once.
name: torchrun
target: trainers
workdir: .
run: torchrun --nproc-per-node 2 train.py
nodes: 2
time: 2m
checkpoint: {before: 30s, signal: USR1}
retry: {timeout: 5}
