"""One job file, run on any cluster in an Ansible inventory. Begin with `jobyard.runner`."""

from ._errors import Conflict, InvalidJob, JobyardError, Unreachable

__all__ = ["Conflict", "InvalidJob", "JobyardError", "Unreachable"]
