"""What can go wrong, in terms that survive the trip from a target to the controller."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .types import Resolved


class JobError(Exception):
    kind = "unreachable"


class InvalidJob(JobError):
    """Bad input, or a refusal. Nothing was started."""

    kind = "invalid"


class NoSuchJob(InvalidJob):
    kind = "missing"


class TooFewGpus(InvalidJob):
    """The job could never start on these hosts. In a list of targets, the next is tried."""

    def __init__(self, wanted: int, what_hosts_have: str, mend: str = "") -> None:
        mend = mend or "Choose another target, ask for fewer, or remove resources.gpus."
        super().__init__(f"resources.gpus: the job asks for {wanted}, but {what_hosts_have}. {mend}")


class Conflict(JobError):
    kind = "conflict"


class OtherFiles(Conflict):
    """The active run has shipped other files. Nothing has been uploaded, so only the controller can name them."""

    LINE = "  files in workdir differ"

    def __init__(self, message: str, snapshot: str | None) -> None:
        super().__init__(message)
        self.snapshot = snapshot  # The active run's.

    def naming(self, files: str) -> Conflict:
        return Conflict(str(self).replace(f"\n{self.LINE}\n", f"\n{self.LINE}: {files}\n")) if files else self


class Unreachable(JobError):
    """A host, a scheduler or a record gave no usable answer, so the job's state is unknown."""


class NoConnection(Unreachable):
    """It does not say whether the request had its effect."""


class ConnectionLost(NoConnection):
    """A connection that had worked has broken or fallen silent, so a new one may well work."""


class LoginRefused(NoConnection):
    """It is never tried again, since a few more failures may get the user banned."""


class NoPython(Unreachable):
    def __init__(self, host: str, problem: str, mend: str) -> None:
        super().__init__(host, problem, mend)
        self.host, self.problem, self.mend = host, problem, mend

    def __str__(self) -> str:
        return f"On {self.host}, {self.problem}. {self.mend}"


class Unavailable(Unreachable):
    """Surely nothing was accepted, so another target may have the job."""

    kind = "unavailable"


class GaveUp(JobError):
    kind = "timeout"


class SnapshotNeeded(Exception):
    """The controller should call again, with the archive."""


class EnvironmentNeeded(Exception):
    """The controller should have the job's environments prepared, and call again."""

    def __init__(self, pinned: dict[str, Resolved]) -> None:
        self.pinned = pinned


def error_of_kind(kind: str, message: str) -> JobError:
    classes = {each.kind: each for each in (InvalidJob, NoSuchJob, Conflict, Unreachable, Unavailable, GaveUp)}
    return classes[kind](message)
