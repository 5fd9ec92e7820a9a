"""A sweep that is larger than the site's limit on submitted jobs goes out in pieces, as the queue drains.

A piece is a range of one of the sweep's arrays, with that array's tag. The submitter, the points' supervisors and any
reader may all send the next one. They take turns so as not to waste the queue, but a point that is sent twice still
runs once, since each attempt is claimed.
"""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Callable

from ..._job import states
from ..._job.errors import JobError
from ..._job.typed import TypedDict, only
from ..._job.types import Outcome, Process, Receipt
from ..._machine import login, processes
from ..._store import files
from ..._store.pieces import Piece
from ..._store.store import Run
from ..base import Refused
from ..batch import kept_login
from ..batch.commands import Silence
from ..batch.polling import has_unsent
from ..batch.queue import QueuedJob, tag_of
from .batch import Batch
from .commands import Commands
from .queue import squeue

# As in AssocMaxSubmitJobLimit, QOSMaxSubmitJobPerUserLimit, MaxSubmitJobsPerAccount and QOSGrpSubmitJobsLimit.
_SUBMIT_LIMIT = re.compile(r"\w*(Max|Grp)SubmitJob\w*")
_ENDING = ("state", "reason", "message")
_LEASE_SECONDS = 30
_LONGEST_PAUSE = 24
NEEDS_READER = "so they go out only while `jobyard wait` runs, or when `jobyard status` does"


class _Feeding(TypedDict):
    limit: str  # The one that the whole sweep was over.


class _Tries(TypedDict, total=False):
    state: list[int]  # How many points had been sent, and whether any was open.
    tries: int
    at: float


class JobNote(TypedDict):
    job_id: str


def limit_in(error: Exception) -> str | None:
    """The name of the limit, if Slurm refused a job because it had too many."""
    named = _SUBMIT_LIMIT.search(str(error)) if isinstance(error, Refused) else None
    return named[0] if named else None


def waiting_message(limit: str) -> str:
    return f"further points wait for room in Slurm's queue ({limit})"


def prepare(run: Run, limit: str) -> None:
    """Mark a run as going out in pieces, and keep the submit's environment, so that all points get the same."""
    own, secrets = login.in_effect(), run.intent["spec"].get("secrets", ())
    kept_login.keep(run, {name: value for name, value in own.variables.items() if name not in secrets})
    run.pieces.path.mkdir(mode=0o700, exist_ok=True)
    run.publish("feeding", _Feeding(limit=limit))
    run.pieces.explain(waiting_message(limit))


class Queued:
    """A sweep's live jobs, by the position of their points."""

    def __init__(self, run: Run, jobs: list[QueuedJob]) -> None:
        self.of_user = [job for job in jobs if job.is_live]
        self.jobs: list[tuple[int, QueuedJob]] = []
        pattern = re.compile(re.escape(tag_of(run)) + r":([0-9]+):")
        for job in self.of_user:
            tag, slot = pattern.search(job.comment), job.id.partition("_")[2]
            if tag and slot:
                self.jobs.append((int(tag[1]) * run.intent["array_size"] + int(slot), job))
        # After the listing, so that of two points that end together, at least one sees that the other has ended.
        ended = {position for position, _ in self.jobs if run.task_at(position).has("outcome")}
        ended.update(run.pieces.owed())
        self.open = {position for position, _ in self.jobs} - ended
        self.of_ended = [job for position, job in self.jobs if position in ended]
        going_on = {position for position, job in self.jobs if job.state != "COMPLETING"}
        self.is_being_ended = not going_on
        self.has_feeder = bool(going_on - ended)


class Feeder:
    def __init__(self, run: Run, commands: Commands) -> None:
        self._run = run.whole
        self._pieces = run.whole.pieces
        self._commands = commands
        self._batch = Batch(run)
        self._total = len(run.whole.intent["tasks"])
        self.refusal: JobError | None = None  # What stopped the last filling.

    @property
    def has_work(self) -> bool:
        return has_unsent(self._run, self._pieces.sent()) and not self._run.has("outcome")

    @property
    def has_started(self) -> bool:
        """Only the first pieces carry the run's dependencies, hold and start time, so no other goes out before."""
        return "receipt" in (self._run.attempt(1).read("claim") or {})

    @property
    def cluster(self) -> str | None:
        first = self._pieces.holding(0)
        return first.receipt["cluster"] if first else None

    def begin(self, ahead: list[str], send: Callable[[list[str]], Receipt]) -> Receipt:
        """Send the first piece, as large as there is room for, and return its receipt."""
        # Points that only wait for other runs would take the room that those need in order to go on.
        most = 1 if ahead else min(self._total, self._run.intent["array_size"], self._parallel)
        with self.lease():
            size = self._free_places(most)
            while True:
                try:
                    receipt = send(self._batch.piece_arguments(range(size), ahead))
                    break
                except Refused as refusal:
                    if size == 1 or not limit_in(refusal):
                        raise
                    size //= 2
            self._pieces.note(Piece(0, size, receipt))
        return receipt

    def _free_places(self, most: int) -> int:
        """Slurm tells which limit a job is over, but not by how much. At least 1."""
        least = 1
        while least < most:
            size = (least + most + 1) // 2
            arguments = self._batch.piece_arguments(range(size), [])
            answer = self._commands.run(["sbatch", "--test-only", *arguments], script=self._batch.script())
            least, most = (least, size - 1) if _SUBMIT_LIMIT.search(answer.stderr) else (size, most)
        return least

    @property
    def _parallel(self) -> int:
        return self._run.intent["spec"].get("parallel", self._total)

    def find(self) -> Receipt | None:
        """The receipt of the first piece, whether or not its submitter lived to note it."""
        for cluster in str(self._batch.options.get("clusters", "")).split(","):
            self._adopt(Queued(self._run, list(squeue(self._commands, cluster).values())), cluster or None)
        first = self._pieces.holding(0)
        return first.receipt if first else None

    def look(self, timeout: float = 20) -> Queued:
        queued = Queued(self._run, list(squeue(self._commands, self.cluster, timeout=timeout).values()))
        self._adopt(queued, self.cluster)
        return queued

    def _adopt(self, queued: Queued, cluster: str | None) -> None:
        """Note what a feeder has sent who was killed before its note, or never got sbatch's answer."""
        sent = self._pieces.sent()
        # Held ones are left over from sending all the arrays at once.
        is_hold_meant = "hold" in self._batch.options
        ends = {
            job.id.partition("_")[0]: position + 1
            for position, job in sorted(queued.jobs)
            if position >= sent and (is_hold_meant or job.reason != "JobHeldUser")
        }
        for number, end in ends.items():
            self.note_up_to(end, {"native_id": number, "cluster": cluster})

    def note_up_to(self, end: int, receipt: Receipt) -> None:
        sent = self._pieces.sent()
        while sent < end:
            self._pieces.note(Piece(sent, end, receipt))
            sent = self._pieces.sent()

    @contextlib.contextmanager
    def lease(self) -> Iterator[bool]:
        """Gives False if another is feeding."""
        path = self._pieces.path / "feeder.json"
        with contextlib.suppress(FileNotFoundError):
            other = files.read(path, Process)
            if other and (processes.is_alive(other) is False or files.age(path) > _LEASE_SECONDS):
                path.unlink()
        is_ours = files.publish(path, processes.identity(os.getpid()))
        try:
            yield is_ours
        finally:
            if is_ours:
                path.unlink(missing_ok=True)

    def fill(self, queued: Queued) -> bool:
        """Send as many points as Slurm and `parallel` allow. Returns whether any went out."""
        as_submitted = kept_login.of(self._run)
        if as_submitted is None:  # The run has ended.
            return False
        hidden = [*self._run.intent["spec"].get("secrets", ()), "SBATCH_CLUSTERS"]
        commands = Commands(self._run.intent["site"], hidden, as_submitted)
        sent, wanted, self.refusal = self._pieces.sent(), self._parallel - len(queued.open), None
        resent = self._send_owed(commands, queued, wanted)
        fresh = 0 if self.refusal else self._send_pieces(commands, wanted - resent)
        if not resent and not fresh:
            return False
        self._last_note(sent).unlink(missing_ok=True)
        return True

    def _send_owed(self, commands: Commands, queued: Queued, most: int) -> int:
        positions = self._pieces.owed()[: max(0, most)]
        for count, position in enumerate(positions):
            task = self._run.task_at(position)
            behind = [job.id for each, job in queued.jobs if each == position]
            on_cluster = [f"--clusters={self.cluster}"] if self.cluster else []
            try:
                receipt = self._sbatch(commands, [*self._batch.later_arguments(behind, task), *on_cluster], task.array)
            except JobError as error:
                self.refusal = error
                return count
            task.note_submission(receipt["native_id"], by="feeder")
            self._pieces.discharge(position)
        return len(positions)

    def _send_pieces(self, commands: Commands, most: int) -> int:
        """Pieces double in size until one is refused, and then halve."""
        start = first = self._pieces.sent()
        last, array_size, size = min(self._total, start + most), self._run.intent["array_size"], 1
        while size and first < last and self.has_work:
            positions = range(first, min(first + size, last, (first // array_size + 1) * array_size))
            arguments = self._batch.piece_arguments(positions, [], self.cluster)
            try:
                receipt = self._sbatch(commands, arguments, first // array_size)
            except JobError as error:
                self.refusal = error
                size = len(positions) // 2 if limit_in(error) else 0
                continue
            self._pieces.note(Piece(first, positions.stop, {**receipt, "cluster": self.cluster}))
            first = positions.stop
            if self._pieces.sent() != first:  # Another is feeding too.
                break
            size = size if self.refusal else first - start
        return first - start

    def _sbatch(self, commands: Commands, arguments: list[str], array: int) -> Receipt:
        with self._batch.script_arguments(array) as script:
            receipt = commands.sbatch([*arguments, *script], self._batch.submit_folder())
        if self._run.is_cancelled():  # The cancel may have looked at the queue before.
            self._commands.scancel([receipt["native_id"]], self.cluster)
        return receipt

    @property
    def limit(self) -> str:
        named = limit_in(self.refusal) if self.refusal else None
        if named:
            return named
        feeding = self._run.read("feeding", _Feeding)
        if feeding is None:
            raise files.UnreadableRecord(f"{self._run.path} has been removed")
        return feeding["limit"]

    @property
    def other_refusal(self) -> str | None:
        """In one line, what stopped the last filling, unless it was the limit."""
        return " ".join(str(self.refusal).split()) if self.refusal and not limit_in(self.refusal) else None

    def is_last_to_leave(self, job_id: str) -> bool:
        """Choose one among the supervisors who find no open point left in the queue."""
        path = self._last_note(self._pieces.sent())
        files.publish(path, JobNote(job_id=job_id))
        return files.read(path, JobNote) == {"job_id": job_id}

    def _last_note(self, sent: int) -> Path:
        return self._pieces.path / f"last-{sent}.json"

    @property
    def requeue_note(self) -> Path:
        """It is there while a job whose point has ended waits in the queue in order to feed."""
        return self._pieces.path / "requeued.json"

    def help_along(self, sent: int, has_open_points: bool, is_following: bool) -> Outcome | None:
        """A reader's part, once it has settled the first `sent` points. Returns an outcome if no more are to go out."""
        if not self.has_work or (has_open_points and not self.has_started):
            return None
        if is_following and not self._is_due(sent, has_open_points):
            return None
        with contextlib.suppress(Silence, OSError), self.lease() as is_ours:
            queued = self.look() if is_ours else None
            if queued is None or self._pieces.sent() != sent:
                return None
            if not self.has_started:
                return None if queued.open else self._latest_ending(sent)
            if queued.is_being_ended:
                if has_open_points:
                    return None
                if self._was_cancelled_in_slurm(sent, queued):
                    return states.cancelled("cancelled in Slurm")
            self._fill_as_reader(queued)
        return None

    def _fill_as_reader(self, queued: Queued) -> None:
        if self.fill(queued):
            if NEEDS_READER not in self._pieces.why_unsent():
                self._pieces.explain(waiting_message(self.limit))
            return
        # A job that has been requeued only in order to feed gives its place to a point.
        requeued = [job.id for job in queued.of_ended if job.state == "PENDING"]
        if self.other_refusal:
            self._pieces.explain(f"further points could not be sent: {self.other_refusal}")
        elif requeued and self.refusal:
            self.requeue_note.unlink(missing_ok=True)
            self._commands.scancel(requeued, self.cluster)
            if not self.fill(queued):
                self._pieces.explain(f"{waiting_message(self.limit)}, {NEEDS_READER}")

    def _is_due(self, sent: int, has_open_points: bool) -> bool:
        """One who follows a run polls twice a second. While points are open, their supervisors are likely to feed."""
        path = self._pieces.path / "tried.json"
        tried = files.read(path, _Tries) or {}
        tries = tried.get("tries", 0) if tried.get("state") == [sent, has_open_points] else 0
        pause = _LONGEST_PAUSE if has_open_points else min(_LONGEST_PAUSE, 1.5**tries - 1)
        if abs(time.time() - tried.get("at", 0)) < pause:
            return False
        with contextlib.suppress(OSError):
            files.replace(path, _Tries(state=[sent, has_open_points], tries=min(tries + 1, 10), at=time.time()))
        return True

    def _was_cancelled_in_slurm(self, sent: int, queued: Queued) -> bool:
        """Whether the last of the sweep that was in the queue was cancelled, as opposed to some points of it."""
        if files.exists(self.requeue_note):
            return not queued.jobs
        if files.exists(self._last_note(sent)):
            return False
        ending = self._latest_ending(sent)
        return ending is not None and ending["state"] == "cancelled"

    def _latest_ending(self, sent: int) -> Outcome | None:
        paths = [self._run.task_at(position).path / "outcome.json" for position in range(sent)]
        latest = max(filter(files.exists, paths), key=lambda path: path.stat().st_mtime_ns, default=None)
        outcome = files.read(latest, Outcome) if latest else None
        return only(outcome, _ENDING) if outcome else None
