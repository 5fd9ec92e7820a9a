name: digits
target: trainers
workdir: .
run: python train.py
nodes: all
procs: 2
time: 10m
outputs: [model.pt, metrics.json]
