# The Hugging Face Trainer. It has two minutes of work and 90 s to an attempt, so it saves and resumes once.
name: transformers
target: hpc
workdir: .
run: python train.py
framework: accelerate
nodes: 2
procs: 1  # One for each GPU.
time: 2m
checkpoint: {before: 30s, signal: USR1}
retry: {timeout: 5}
