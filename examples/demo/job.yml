name: demo
workdir: .
run: python3 fit.py
procs: 4
time: 2m
outputs: [result.json]
