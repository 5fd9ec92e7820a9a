name: paddle-cloud
target: paddlecloud
workdir: ../paddle
run: python train.py
framework: paddle
nodes: 2
env:
  PADDLE_DISTRI_BACKEND: gloo
  OMP_NUM_THREADS: "1"
resources: {cpus: 2, memory: 4G}
time: 10m
paddlecloud:
  cluster_type: k8s
  config:
    output_path: /user/me/paddle-cloud
