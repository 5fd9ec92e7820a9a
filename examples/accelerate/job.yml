# One training on two nodes, with no accelerate config.
name: accelerate
target: trainers
workdir: .
run: accelerate launch train.py
framework: accelerate
nodes: 2
time: 10m
