class JobyardError(Exception):
    """The base of jobyard's errors. A job that fails is a result, and raises nothing."""


class InvalidJob(JobyardError):
    """Bad input, a refusal, or no such job. Nothing was started."""


class Conflict(JobyardError):
    """The name is taken by an active run of another job, or belongs to several jobs."""


class Unreachable(JobyardError):
    """A target did not answer, or the job's state is unknown. It is safe to repeat the call."""
