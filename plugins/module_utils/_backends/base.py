"""What a back end does. Identity, retries, records and logs are not its business."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from .._job.errors import InvalidJob, Unreachable
from .._job.errors import Unavailable as Unavailable
from .._job.memory_sizes import Limits
from .._job.types import Claim, Intent, IntentChanges, Receipt, Site, Spec, Status
from .._store import job_dir, logs
from .._store.store import Attempt, Run, Store, Task

if TYPE_CHECKING:
    from .._job.messages import GpusReply, Request


class Refused(InvalidJob):
    """The request was turned down, and would be again."""


class Unclear(Unreachable):
    """The request may have been accepted, or may still be."""


class Launcher(NamedTuple):
    """A command that runs the words after it on a job's node, and passes stdin and stdout on unchanged."""

    argv: list[str]
    environment: dict[str, str]


def folder_of_host(backend: str, host: str) -> str:
    # Hosts may share a home and still be different targets.
    return f"{backend}-" + re.sub(r"[^A-Za-z0-9_.~-]", lambda odd: f"%{ord(odd[0]):02X}", host)


class Backend(ABC):
    # Whether it takes a run that has to wait for others. If not, the run is held on the target until its turn.
    can_wait = False
    # Whether its supervisors read the store, and so see a change of `time`, `checkpoint` or `retry`.
    can_amend = False
    # Whether its place is named after the inventory's host, so that one host can have several.
    is_filed_by_host = True
    # Whether a job inherits the variables of the call that submits it.
    passes_environment = True
    # Whether hooks.on_end needs a process that waits on the target, since nothing else of a run sees the store.
    needs_end_watcher = False

    def __init__(self, site: Site, is_following: bool = False) -> None:
        """One who follows a run polls it twice a second, and must be answered without a wait for the scheduler."""
        self.site = site
        self.is_following = is_following

    @abstractmethod
    def target_folder(self, host: str) -> str:
        """Name the part of the store that holds this target's jobs."""

    @classmethod
    def prepare_site(cls, store: Store, request: Request) -> None:
        """Add to a request's site what this host knows about it, before the back end is made."""
        return

    def after_login(self, store: Store, request: Request) -> None:
        """Called in a submit, once the login shell has been asked for its environment."""
        return

    def close(self) -> None:
        """Give back what this process has taken from the system in order to talk to it."""
        return

    def can_wait_for(self, others: list[Run]) -> bool:
        return self.can_wait

    def needs_holding(self, run: Run) -> bool:
        """Whether a run that waits for its predecessors cannot be described to the scheduler until they have ended."""
        return False

    def plan(self, run: Run) -> IntentChanges:
        """Check a run that is not yet published, and return what is to be added to its intent."""
        return {}

    def memory_limits(self, run: Run) -> Limits:
        """What `memory: auto` may choose for a run that has been planned."""
        raise Refused("resources.memory: auto needs jobyard's supervisor, which does not run here. Give a size.")

    def warnings(self, run: Run) -> list[str]:
        """What the user should know about a run that has just been submitted, or in a check would be."""
        return []

    @abstractmethod
    def request(self, run: Run) -> dict[str, object]:
        """Describe what a submit would send, without sending it."""

    def check_submit(self, run: Run, secrets: dict[str, str]) -> None:
        """Raise what a submit of a published run would, as far as that shows while the runs ahead are still active."""
        self.request(run)

    @abstractmethod
    def submit(self, run: Run) -> Receipt:
        """Start the run's supervisor, and return a receipt that holds `native_id`."""

    @abstractmethod
    def find(self, run: Run) -> Receipt | None:
        """Look for a submission by the run's key, and return its receipt."""

    @abstractmethod
    def poll(self, runs: list[Run]) -> list[Status | None]:
        """For runs that have a receipt and no outcome, say what their files cannot.

        That is an outcome for one that has surely stopped, a state and a message, or None if there is nothing to add.
        """

    @abstractmethod
    def cancel(self, run: Run, force: bool) -> None:
        """Hasten the end of a run that has its cancel marker. Raises Refused if the scheduler will not end it."""

    def cancel_points(self, run: Run, points: list[Task]) -> None:
        """As `cancel`, for points that have markers of their own while the rest of their sweep goes on."""
        return

    def amend(self, run: Run, spec: Spec) -> str:
        """Tell the scheduler of an active run's new limits, or raise Refused. Returns what the user should know."""
        return ""

    def launcher(self, run: Run, attempt: Attempt, node: int, needs_devices: bool) -> Launcher | None:
        """With `gives_access`: the way into a running attempt's allocation. None if this host is the node."""
        return None

    # These four are for a back end that puts the ranks on the inventory's hosts itself.

    def vet_member(self, spec: Spec, host: str) -> None:
        """Raise what `plan_member` would, before the leader has a run."""
        return

    def plan_member(self, intent: Intent) -> IntentChanges:
        """As `plan`, on another host of the leader's gang."""
        return {}

    def gpus(self, runs: list[Run]) -> GpusReply | None:
        """All that it hands out on this host, if any. `runs` are the latest of the host's jobs."""
        return None

    def gpus_for_job(self, host: str, env: dict[str, str]) -> GpusReply:
        raise NotImplementedError

    # The rest is for a back end whose nodes do not see the store.

    def take_claim(self, run: Run) -> Claim:
        """Claim the first attempt for nobody. Returns the claim that stands: a supervisor's has a `receipt`."""
        run.attempt(1).publish("claim", Claim())
        return run.attempt(1).read("claim") or {}

    def read_log(self, run: Run, attempt: Attempt, offset: int, limit: int) -> bytes:
        return logs.read(attempt.log, offset, limit)

    def log_size(self, run: Run, attempt: Attempt) -> int:
        return attempt.log.stat().st_size if attempt.log.exists() else 0

    def gather_outputs(self, run: Run) -> Path:
        """Return a folder on this host that holds the run's outputs."""
        return job_dir.starting_folder(run.intent)

    def discard(self, run: Run) -> None:
        """Delete what is kept of an ended run outside the store."""
        return
