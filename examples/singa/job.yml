# Takes the place of:  bin/singa-run.sh -conf job.conf
name: mnist
target: singa
singa:
  conf: job.conf                # -conf job.conf
  # exec: examples/my/driver    # -exec examples/my/driver
  # args: [-test]               # any other argument
  # hostfile: hostfile          # conf/hostfile; without it, the target's hosts
# resume: true                  # -resume
retry: {error: 1}               # A further attempt gets -resume by itself.
outputs: [runs/mnist/checkpoint]
