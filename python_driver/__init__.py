"""One job file, run on any cluster in an Ansible inventory. Begin with `jobyard.runner` or `jobyard.Executor`."""

from typing import TYPE_CHECKING

from ._errors import CallFailed, Conflict, InvalidJob, JobyardError, Unreachable

if TYPE_CHECKING:
    from ._executor.executor import Executor
    from ._executor.future import Future

__all__ = ["CallFailed", "Conflict", "Executor", "Future", "InvalidJob", "JobyardError", "Unreachable"]


def __getattr__(name: str) -> object:
    """Every command would pay for these imports."""
    if name not in ("Executor", "Future"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ._executor import executor, future

    return executor.Executor if name == "Executor" else future.Future
