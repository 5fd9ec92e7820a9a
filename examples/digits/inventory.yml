trainers:
  hosts:
    trainer1.example.org:
    trainer2.example.org:
  vars:
    jobyard_backend: host
    # An environment that has torch and scikit-learn.
    jobyard_setup: source /opt/venvs/torch/bin/activate
