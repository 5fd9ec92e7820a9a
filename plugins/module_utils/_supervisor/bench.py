"""A benchmark as its leader steps through it: clean, run, settle and check, for each point in turn."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from .._job import states, usage
from .._job.benchmark import points_to_time
from .._job.gang import procs_of
from .._job.matrix import label_of
from .._job.types import Outcome, StoredSample, Usage
from .._programs.variables import as_bytes
from .._store import samples
from .._store.store import Attempt, Run
from .journal import Journal
from .loop import Loop
from .membership import Membership
from .messages import Order, Report
from .readings import usage_of
from .verdict import Verdict

_PAUSE_AFTER_SIGNAL = 5


class Lead(NamedTuple):
    """What a leader lends to its benchmark."""

    loop: Loop
    journal: Journal
    order: Callable[[Order], None]
    end: Callable[[Outcome], None]
    is_ending: Callable[[], bool]


class Bench:
    REPORTS = ("cleaned", "exited", "settled", "checked", "signalled")

    def __init__(self, run: Run, attempt: Attempt, membership: Membership, lead: Lead) -> None:
        spec = run.intent["spec"]
        self._attempt = attempt
        self._membership = membership
        self._lead = lead
        self._settings = spec["benchmark"]
        self._points = points_to_time(spec)
        self._rank_hosts = membership.rank_hosts(procs_of(spec))
        self._total = (self._settings["warmup"] + self._settings["runs"]) * len(self._points)
        self._done = 0
        self._stored = 0
        self._usages: list[Usage] = []
        self._failures: list[Outcome] = []

    def begin_run(self) -> None:
        # The points take turns, so that a machine that drifts does so for all of them.
        lap, self._point = divmod(self._done, len(self._points))
        self._is_warmup = lap < self._settings["warmup"]
        count = self._settings["warmup" if self._is_warmup else "runs"]
        number = lap + 1 if self._is_warmup else lap + 1 - self._settings["warmup"]
        which = f"{'warm-up' if self._is_warmup else 'run'} {number} of {count}"
        self._title = ", ".join(filter(None, [which, label_of(self._points[self._point])]))
        self._verdict = Verdict(self._rank_hosts)
        self._is_disturbed = False
        self._cleaned: set[int] = set()
        self._readings: dict[int, Usage] = {}
        self._lead.order({"type": "clean", "point": self._point})

    def hear(self, node: int, report: Report) -> None:
        if self._lead.is_ending():
            return
        if report["type"] == "cleaned":
            self._node_cleaned(node, report["exit_code"])
        elif report["type"] == "exited" and not self._verdict.is_decided:
            self._verdict.rank_exited(report["rank"], report["exit_code"], report["oom"], report["cause"])
            if self._verdict.is_decided:
                self._lead.order({"type": "settle"})
        elif report["type"] == "settled":
            self._node_settled(node, report["reading"])
        elif report["type"] == "signalled":
            self._is_disturbed = True
        elif report["type"] == "checked" and report["exit_code"]:
            self._conclude(self._chore_failure("check", node, report["exit_code"]))
        elif report["type"] == "checked":
            self._conclude(states.succeeded())

    def usage(self) -> Usage:
        """Of all the timed runs so far."""
        hosts = enumerate(self._membership.hosts)
        nodes: list[Usage] = [
            {"host": host, **usage.one_after_another([each["nodes"][node] for each in self._usages])}
            for node, host in hosts
        ]
        return {**usage.one_after_another(self._usages), "nodes": nodes}

    def _node_cleaned(self, node: int, exit_code: int) -> None:
        self._cleaned.add(node)
        if exit_code:
            self._verdict.rule(self._chore_failure("clean", node, exit_code))
        if len(self._cleaned) < len(self._membership.members):
            return
        if self._verdict.is_decided:
            self._conclude(self._verdict.outcome())
        else:
            self._lead.order({"type": "go"})

    def _node_settled(self, node: int, reading: Usage) -> None:
        self._readings[node] = reading
        if len(self._readings) < len(self._membership.members):
            return
        outcome = self._verdict.outcome()
        if outcome["state"] == "succeeded":
            self._lead.order({"type": "check"})
        else:
            self._conclude({**outcome, "log_tail": self._lead.journal.tail(str(outcome["failed_rank"]))})

    def _chore_failure(self, chore: str, node: int, exit_code: int) -> Outcome:
        host, said = self._membership.members[node], self._lead.journal.tail(f"{chore}{node}")
        message = f"{chore} on {host} exited with {exit_code}"
        return states.failed("error", message, exit_code=exit_code, failed_host=host, log_tail=said)

    def _conclude(self, outcome: Outcome) -> None:
        self._lead.loop.after(self._membership.scheduler.process_lag, self._take_sample, outcome)

    def _take_sample(self, outcome: Outcome) -> None:
        if self._lead.is_ending():  # The run may have been cut short.
            return
        if self._is_disturbed:  # By a scheduler's signal. If that was the job's end, the order to stop follows soon.
            self._lead.loop.after(_PAUSE_AFTER_SIGNAL, self._repeat_run)
            return
        used, has_failed = usage_of(self._membership.hosts, self._readings), outcome["state"] != "succeeded"
        if has_failed or not self._is_warmup:
            self._stored += 1
            sample: StoredSample = {**outcome, "point": self._point, "is_warmup": self._is_warmup, "usage": used}
            self._attempt.publish(samples.part_name(self._stored), sample)
        if not self._is_warmup and used["peak_memory_bytes"]:
            self._usages.append({**used, "timeline": None})
        if has_failed:
            self._failures.append({**outcome, "message": f"{self._title}: {outcome['message']}"})
            result = outcome["message"]
        else:
            result = f"{used['wall_s']:.3f} s, {(used['peak_memory_bytes'] or 0) >> 20} MiB"
        self._lead.journal.add("benchmark", as_bytes(f"{self._title}: {result}\n"))
        self._lead.journal.forget_tails()
        self._done += 1
        if self._done < self._total:
            self.begin_run()
        else:
            self._lead.end(self._outcome())

    def _repeat_run(self) -> None:
        if not self._lead.is_ending():
            self._lead.journal.add("benchmark", as_bytes(f"{self._title}: disturbed by a signal, so it is repeated\n"))
            self.begin_run()

    def _outcome(self) -> Outcome:
        if not self._failures:
            return states.succeeded()
        first = self._failures[0]
        return {**first, "message": f"{len(self._failures)} of {self._total} runs failed; {first['message']}"}
