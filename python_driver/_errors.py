from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ansible_collections.jobyard.core.plugins.module_utils._job.types import Point, Record


class JobyardError(Exception):
    """The base of jobyard's errors. In `runner`, a job that fails is a result, and raises nothing."""


class InvalidJob(JobyardError):
    """Bad input, a refusal, or no such job. Nothing was started."""


class Conflict(JobyardError):
    """The name is taken by an active run of another job, or belongs to several jobs."""


class Unreachable(JobyardError):
    """A target did not answer, or the job's state is unknown. It is safe to repeat the call."""


class CallFailed(JobyardError):
    """A function on the cluster has ended without a result or an exception, as by a timeout or a lost node."""

    def __init__(self, message: str, record: "Record", point: "Point | None") -> None:
        super().__init__(message)
        self.record = record
        self.point = point

    def __reduce__(self) -> tuple[object, ...]:
        return CallFailed, (str(self), self.record, self.point)
