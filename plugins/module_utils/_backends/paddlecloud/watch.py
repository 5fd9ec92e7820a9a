"""One run as the service has it: which job is its own, that job's state, and the copies that must go."""

from __future__ import annotations

import contextlib
import time

from ..._job import states
from ..._job.errors import Unreachable
from ..._job.types import Cause, Outcome, Receipt, State, Status
from ..._store import files, logs
from ..._store.store import Run
from ..base import Refused
from . import train
from .client import Client, Silence
from .replies import Listed

_LIVE: dict[str, tuple[State, str]] = {
    "submit": ("pending", "submitted"),
    "schedule": ("pending", "being scheduled"),
    "queue": ("pending", "queued"),
    "running": ("running", ""),
    "kill_submit": ("running", "being killed"),
    "killing": ("running", "being killed"),
}
_ENDED = ("success", "fail", "killed")
_DOOMED = (*_ENDED, "kill_submit", "killing")
# How long after a submit a copy of it may still turn up in the list.
_LATE_COPY_SECONDS = 300


class Watch:
    def __init__(self, run: Run, client: Client) -> None:
        self._run = run
        self._client = client
        self._attempt = run.attempt(1)

    @property
    def job_id(self) -> str | None:
        adopted = self._attempt.read("job", Receipt)
        return adopted["native_id"] if adopted else None

    def adopt(self, job_id: str) -> None:
        """Of callers who have found different copies, the first decides which one lives."""
        self._attempt.publish("job", Receipt(native_id=job_id))
        files.replace(self._run.path / "receipt.json", Receipt(native_id=self.job_id or job_id))

    def sweep(self) -> list[str]:
        """Seek the job if it is not known yet, and kill its copies. Returns what went wrong with that."""
        copies = self._client.copies()
        if copies and not self.job_id:
            self.adopt(min(copies, key=_preference).id)
        problems = []
        for copy in (copy for copy in copies if copy.id != self.job_id and copy.state not in _DOOMED):
            try:
                problems.append(self._kill(copy.id))
            except Silence as silence:
                problems.append(str(silence))
        return list(filter(None, problems))

    def kill(self) -> None:
        with contextlib.suppress(Silence):
            self.sweep()
        problem = self._kill(self.job_id) if self.job_id else None
        if problem:
            raise Refused(problem)

    def _kill(self, job_id: str) -> str | None:
        refusal = self._client.kill(job_id)
        if refusal and self._client.state(job_id) not in _DOOMED:  # It may have ended by itself.
            return f"PaddleCloud refused to kill {job_id}: {refusal}"
        return None

    def status(self) -> Status:
        """Raises Unreachable if the service cannot be asked."""
        was_known = bool(self.job_id)
        problems = [] if was_known else self.sweep()
        job_id = self.job_id
        if not job_id:
            return {"state": "unknown", "message": self._why_unknown()}
        receipt = self._run.read("receipt")
        if not receipt or not receipt["native_id"]:
            self.adopt(job_id)
        state = self._client.state(job_id)
        if was_known and (state in _ENDED or self.age() < _LATE_COPY_SECONDS):
            with contextlib.suppress(Silence):  # A list that cannot be read must not hide a known job's state.
                problems = self.sweep()
        if state not in _DOOMED and self._run.is_cancelled():
            problems += filter(None, [self._kill(job_id)])
        if state == "running" or state in _ENDED:
            self._note_log_addresses(job_id, is_last_chance=state in _ENDED and not problems)
        if state in _LIVE:
            message = "being cancelled" if self._run.is_cancelled() else _LIVE[state][1]
            return {"state": _LIVE[state][0], "message": "; ".join(problems) or message}
        if state not in _ENDED:
            return {"state": "unknown", "message": f'PaddleCloud calls {job_id} "{state}", which is no known state'}
        if problems:
            return {"state": "unknown", "message": f"{job_id} has ended, but a copy of it has not. {problems[0]}"}
        return self._outcome(job_id, state)

    def age(self) -> float:
        return time.time() - (self._attempt.path / "claim.json").stat().st_mtime

    def _why_unknown(self) -> str:
        unclear = self._attempt.read("unclear", Cause)
        said = unclear["message"] if unclear else "the submit was interrupted"
        return f"PaddleCloud lists no job {train.job_name(self._run.intent)}, but may have taken it ({said})"

    def _outcome(self, job_id: str, state: str) -> Outcome:
        if state == "success":
            return states.succeeded()
        if state == "killed":
            return states.cancelled(f"{job_id} was killed on PaddleCloud, by someone else or at its time limit")
        return states.failed("error", f"PaddleCloud reports that {job_id} failed")

    def _note_log_addresses(self, job_id: str, is_last_chance: bool) -> None:
        """They are the run's log. Once it has ended, the keys to ask with are gone."""
        noted = {source for source, _ in logs.decode(logs.read(self._attempt.log, 0, 1 << 24))}
        if len(noted) >= self._run.intent["nodes"]:
            return
        lines = {}
        with contextlib.suppress(Unreachable):
            lines = {str(rank): f"Log: {address}" for rank, address in self._client.log_addresses(job_id).items()}
        if is_last_chance and not lines and not noted:
            lines = {"script": f"PaddleCloud gave no log address. Try: paddlecloud job info {job_id}"}
        entries = [logs.encode(source, f"{line}\n".encode()) for source, line in lines.items() if source not in noted]
        with open(self._attempt.log, "ab", opener=files.open_private) as log:
            log.write(b"".join(entries))


def _preference(copy: Listed) -> tuple[int, str]:
    """Keep the copy that has got furthest."""
    return {"success": 0, "running": 1}.get(copy.state or "", 3 if copy.state in _DOOMED else 2), copy.id
