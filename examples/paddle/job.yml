name: paddle-collective
target: trainers
workdir: .
run: python train.py
framework: paddle
nodes: all
procs: 2
env:
  PADDLE_DISTRI_BACKEND: gloo
  OMP_NUM_THREADS: "1"
time: 10m
outputs: [metrics.json]
