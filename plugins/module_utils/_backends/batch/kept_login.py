"""The environment of a run's submit, kept privately until the run ends."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._job.typed import TypedDict
from ..._machine import login
from ..._store import files
from ..._store.store import Run

if TYPE_CHECKING:
    from ..._machine.login_shell import Login


class _StoredLogin(TypedDict):
    variables: dict[str, str]
    umask: int
    limits: dict[int, tuple[int, int]]  # JSON makes text of the numbers.


def keep(run: Run, variables: dict[str, str]) -> None:
    own = login.in_effect()
    run.private.mkdir(mode=0o700, exist_ok=True)
    files.replace(run.private / "login.json", _StoredLogin(variables=variables, umask=own.umask, limits=own.limits))
    if run.has("outcome"):  # It was cancelled just now, and has cleared up before we wrote.
        run.forget_secrets()


def of(run: Run) -> Login | None:
    from ..._machine.login_shell import Login  # Most of Slurm's supervisors would pay for the import in vain.

    kept = files.read(run.whole.private / "login.json", _StoredLogin)
    if kept is None:
        return None
    limits = {int(number): (soft, hard) for number, (soft, hard) in kept["limits"].items()}
    return Login(kept["variables"], kept["umask"], limits)
