"""All that a scheduler has to say for itself on the login node, if the rest is left to this folder."""

from __future__ import annotations

import contextlib
import re
from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from ...._job import states
from ...._job.types import Outcome, Receipt, SchedulerRequest, Site, Spec
from ...._store.job_dir import starting_folder
from ...._store.store import Run
from ...base import Refused, Unavailable, Unclear
from ..commands import Answer, Silence
from ..dialect import Dialect
from ..queue import GIVEN_UP, QueuedJob

if TYPE_CHECKING:
    from ...._job.messages import Choice


class Submission(NamedTuple):
    argv: list[str]
    stdin: str = ""


class Overview(NamedTuple):
    version: str
    nodes_up: int
    nodes: int


class StandardDialect(Dialect):
    cancel_command: str  # It takes ids as `shown_id` writes them.
    submitted: re.Pattern[str]  # Finds the job's number in what the submit command prints.
    never_sent: re.Pattern[str]  # Finds the errors after which it surely has no job, but may take one later.
    maybe_sent: re.Pattern[str]  # And those after which it may have one. Any other is a refusal.
    first_slot = 0  # The index of an array's first task.
    task_variable = ""  # The variable that holds it.

    @abstractmethod
    def request_for(self, spec: Spec) -> SchedulerRequest:
        """Turn a job and the inventory's defaults into the scheduler's words. Raises Refused."""

    @abstractmethod
    def verdict(self, request: SchedulerRequest) -> str:
        """Without submitting, say that it could start. Raises Refused if it never could."""

    @abstractmethod
    def submission(self, part: Run, behind: list[str], is_first: bool) -> Submission:
        """The command that submits `batch_script(part)` with the run's request, so that a listing shows its tag."""

    @abstractmethod
    def overview(self) -> Overview | None:
        """None if the submit command is there, but is another scheduler's or belongs to no cluster."""

    def block_in(self, owner: Spec | Site) -> Any:
        """A job's block for this scheduler, or the inventory's defaults for it. Its folder declares the type."""
        return cast("dict[str, Any]", owner).get(self.site["backend"], {})

    def cancel(self, ids: list[str], cluster: str | None) -> None:
        with contextlib.suppress(Silence):
            if ids:
                self.ask(self.cancel_command, *map(self.shown_id, ids), timeout=5 + len(ids) / 100)

    def cancel_gives_grace(self, run: Run) -> bool:
        """Whether its own cancel leaves this run time to stop. If not, a job that runs gets only the cancel marker."""
        return False

    def choices(self) -> list[Choice]:
        """What `jobyard init` offers for keys of the block."""
        return []

    def check_new_limits(self, run: Run, spec: Spec) -> None:
        """Raise Refused if the supervisor alone cannot give an active run this job's `time` and `checkpoint`."""

    def interruption(self, job: QueuedJob, restarts: int) -> Outcome | None:
        if job.state == "CANCELLED":
            return self.cancelled()
        if job.state == "TIMEOUT":
            return self.timed_out()
        if job.state == "PENDING":
            return states.failed("lost", f"{self.label} requeued it", was_requeued=True)
        if job.state in GIVEN_UP:
            return states.failed("error", f"{self.label} gave up on it: {self.why_given_up(job)}")
        return None

    def why_given_up(self, job: QueuedJob) -> str:
        return job.reason

    def timed_out(self) -> Outcome:
        return states.failed("timeout", f"reached {self.label}'s time limit")

    def submit_again(self, part: Run, behind: list[str]) -> Receipt:
        return self.send(part, behind, is_first=False)

    def send(self, part: Run, behind: list[str], is_first: bool) -> Receipt:
        """Return a receipt, or raise what the failure allows us to conclude."""
        argv, stdin = self.submission(part, behind, is_first)
        answer = self.run(argv, timeout=180, folder=submit_folder(part), script=stdin)
        # Sites wrap the command and print text of their own, in which a number may stand on a line by itself.
        numbers = set(self.submitted.findall(answer.stdout))
        if answer.exit_code == 0 and len(numbers) == 1:
            return {"native_id": numbers.pop(), "cluster": None}
        raise self.failure(answer)

    def failure(self, answer: Answer) -> Exception:
        if self.never_sent.search(answer.stderr):
            return Unavailable(f"{self.label} takes no job for now: {answer.words}")
        if answer.was_killed or answer.exit_code == 0 or self.maybe_sent.search(answer.stderr):
            return Unclear(f"It is unclear whether {self.label} took the job: {answer.words}")
        return Refused(f"{self.label} refused the job:\n{answer.words}")


def batch_script(part: Run) -> Path:
    """It is for /bin/sh, and starts the supervisor."""
    return part.whole.path / "batch.sh"


def submit_folder(part: Run) -> Path:
    return starting_folder({**part.whole.intent, "working_folder": None})
