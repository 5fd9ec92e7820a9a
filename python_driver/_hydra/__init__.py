"""What `hydra_plugins/jobyard_launcher.py` does once it is asked to launch. Only this package needs Hydra."""
