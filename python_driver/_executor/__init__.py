"""`jobyard.Executor`: calls of Python functions, as points of sweeps."""
