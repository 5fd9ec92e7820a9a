# The request of PaddleRec's submit script. The two values that the script fixes are fields here.
name: ctr
target: paddlecloud
time: 300:59:00
resources: {memory: 110G}
paddlecloud:
  backend_yaml: backend.yaml
