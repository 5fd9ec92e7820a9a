# About 25 s of work under a limit that allows about 10 s at a time. It needs no controller to get to the end.
name: long-run
target: hpc
workdir: .
run: python3 integrate.py
time: 1m
checkpoint: {before: 48s, signal: USR1}
retry: {timeout: 10, lost: 3}
outputs: [result.json]
