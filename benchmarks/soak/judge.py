"""Bringing a job to its end after the faults, and checking the promise for it."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from . import checks
from .story import TIMEOUT_S, Story
from .submitters import Answer, Record, Session
from .tally import Breach, Figure, Finding, Tally

# One would do, but the scheduler is still being restarted, and a submit whose command was killed may come late.
_MOST_REPEATS = 3
_FIGURE_OF_STATE = {"succeeded": Figure.SUCCEEDED, "failed": Figure.FAILED, "cancelled": Figure.CANCELLED}


class Judge:
    def __init__(self, story: Story, session: Session, tally: Tally, delay: float) -> None:
        """No fault is aimed at that session. `delay` is how long the scheduler itself may keep a run waiting."""
        self.delay = delay
        self._story, self._job, self._session, self._tally = story, story.job, session, tally
        self._starts_judged = 0

    def judge(self) -> None:
        self._report(self._stuck())
        self._ask("logs")  # For the search for the secret.
        self._count(self._check())

    def judge_late_starts(self) -> None:
        if len(self._job.witness.starts()) > self._starts_judged:
            self._report(self._stuck())
            self._check()

    def _ask(self, verb: str, **options: Any) -> Answer:
        """As a user would, repeat a call while the scheduler is away."""
        deadline = time.monotonic() + TIMEOUT_S
        while True:
            answer = self._story.answer_to(f"last {verb}", self._session.call(verb, self._job.name, **options))
            if answer.error != "Unreachable" or time.monotonic() > deadline:
                return answer
            time.sleep(2)

    def _wait(self, **which: int) -> Answer:
        deadline = time.monotonic() + self.delay + TIMEOUT_S
        while True:
            answer = self._ask("wait", timeout=TIMEOUT_S, **which)
            if answer.error != "TimeoutError" or time.monotonic() > deadline:
                return answer

    def _records(self) -> list[Record]:
        """Of all runs, once they have ended or the time for that is up."""
        last = self._wait().record or self._ask("get").record
        final = {each["run_number"]: each for each in self._story.answered if each["state"] in _FIGURE_OF_STATE}
        records = [
            final.get(number) or self._wait(run=number).record or self._ask("get", run=number).record
            for number in range(1, last["run_number"] if last else 0)
        ]
        return [record for record in [*records, last] if record]  # A run that was withdrawn has left a gap.

    def _stuck(self) -> Iterator[Finding]:
        """Every run must end by itself, and then a plain repeat must leave the job succeeded."""
        for record in self._records():
            if record["state"] not in _FIGURE_OF_STATE:
                yield Breach.STUCK, f"run {record['run_number']} is still {record['state']}: {record['message']}"
                return
        for _ in range(_MOST_REPEATS):
            self._tally.count(Figure.LAST_REPEATS)
            answer = self._ask("submit", job=self._job.fields())
            if answer.record and answer.record["state"] != "succeeded":
                answer = self._wait(run=answer.record["run_number"])
            if answer.record and answer.record["state"] == "succeeded":
                return
            time.sleep(10)
        yield Breach.STUCK, answer.record["message"] if answer.record else answer.text

    def _check(self) -> list[Record]:
        job, witness = self._job, self._job.witness
        starts, records = witness.starts(), self._records()
        self._starts_judged = len(starts)
        self._report(checks.double_starts(starts, records, job.retries, self._story.agains))
        self._report(checks.false_successes(witness, self._story.answered, job.nodes))
        self._report(checks.witnessed(witness))
        return records

    def _report(self, findings: Iterator[Finding]) -> None:
        self._tally.report((breach, f"{self._job.name}: {detail}") for breach, detail in findings)

    def _count(self, records: list[Record]) -> None:
        count, states = self._tally.count, Counter(record["state"] for record in records)
        count(Figure.JOBS)
        count(Figure.RUNS, len(records))
        for state, figure in _FIGURE_OF_STATE.items():
            count(figure, states[state])
        count(Figure.STARTS, self._starts_judged)
        if self._job.has_gpus:
            waiting = [each for each in self._story.answered if each["state"] == "pending" and "GPU" in each["message"]]
            count(Figure.GPU_STARTS, self._starts_judged)
            count(Figure.GPU_WAITS, len({record["run_number"] for record in waiting}))
