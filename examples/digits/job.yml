name: digits
target: trainers
workdir: .
packages: [torch, scikit-learn]
run: python train.py
nodes: all
procs: 2
time: 10m
outputs: [model.pt, metrics.json]
