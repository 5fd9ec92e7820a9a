"""Bringing a run's files in the store up to date with HDFS and the ResourceManager."""

from __future__ import annotations

import contextlib
import time
from typing import cast

from ..._job.errors import Unreachable
from ..._job.typed import Declared
from ..._job.types import Claim, Outcome, State, Status
from ..._store import files
from ..._store.record import record_of
from ..._store.store import Run
from . import endings, ledger, pieces
from .cluster import Cluster
from .resource_manager import ApplicationReport
from .staging import claim_of, fence_seconds, parts_in

# A follower learns the end from HDFS, and needs the ResourceManager only to notice a master that has died.
_REPORT_INTERVAL = 3
_FOLLOWER_TIMEOUT = 900


class Watch:
    def __init__(self, run: Run, is_following: bool) -> None:
        self._run = run
        self._is_following = is_following
        self._cluster = Cluster(run)
        self._timeouts = run.intent["site"]["timeouts"]

    def status(self) -> Status | None:
        try:
            self._mirror()
        except Unreachable as error:
            return self._without_hdfs(error)
        if self._run.has("outcome"):
            return None
        (self._run.path / "mirrored").touch()
        is_running = self._state() == "running"
        if self._is_following and is_running and self._age("reported") < _REPORT_INTERVAL:
            return None
        try:
            report = self._report()
            if report is None or report["state"] in endings.ENDED:
                return self._after_application(report)
        except Unreachable as error:
            return self._as_last_known(str(error))
        (self._run.path / "reported").touch()
        if is_running and report["state"] != "RUNNING":
            return self._as_last_known("its application master was lost, and YARN is starting another")
        self._run.note_waiting(endings.waiting_message(report, self._run.intent["nodes"]))
        return None

    def _report(self) -> ApplicationReport | None:
        return self._cluster.manager.report(self._run.native_ids()[0])

    def _mirror(self) -> None:
        run, staging = self._run, self._cluster.staging
        record = staging.record()
        parts = parts_in(record)
        offsets = cast("dict[str, int]", run.read("ledgers", Declared) or {})  # How much of each has been replayed.
        for name in sorted(name for name in parts if name.startswith("ledger-")):
            offset = offsets.get(name, 0)
            data = pieces.read(staging.hdfs, staging.ledger(int(name[7:])), offset, listing=record)
            if data:
                offsets[name] = offset + ledger.replay(run, data)
                files.replace(run.path / "ledgers.json", cast(Declared, offsets))
        if "outcome" in parts:
            staging.clear_code()
            run.finish(staging.read("outcome", Outcome))
        elif "cancel" not in parts and (cancellation := run.cancellation()):
            staging.publish("cancel", cancellation)

    def _without_hdfs(self, error: Unreachable) -> Status:
        if self._is_following and min(self._age("mirrored"), self._age("receipt.json")) < _FOLLOWER_TIMEOUT:
            return self._as_last_known(str(error))
        with contextlib.suppress(Unreachable):
            report = self._report()
            if report and report["state"] not in endings.ENDED:
                return self._as_last_known(str(error))
        return {"state": "unknown", "message": str(error).rstrip(".")}

    def _as_last_known(self, message: str) -> Status:
        return {"state": self._state(), "message": message.rstrip(".")}

    def _state(self) -> State:
        run = self._run
        return ("running" if run.begun_tasks() else "pending") if run.has_tasks else record_of(run)["state"]

    def _after_application(self, report: ApplicationReport | None) -> Status | None:
        """YARN gives up on a node that it cannot reach, where the master and its gang may still be running."""
        run, staging = self._run, self._cluster.staging
        self._mirror()
        if run.has("outcome"):
            return None
        outcome = endings.of_application(report)
        if report and report["state"] == "FINISHED":  # A master signs off only when its gangs have stopped.
            staging.clear_code()
            return outcome
        number = 1
        while staging.publish(claim_of(number), Claim()):
            number += 1
        if number > 1 and not self._has_fenced(report):
            return self._as_last_known(f"{outcome['message']}; making sure that it has stopped")
        self._mirror()
        staging.clear_code()
        return (run.outcome_of_tasks() if run.has_tasks else None) or outcome

    def _has_fenced(self, report: ApplicationReport | None) -> bool:
        """A master stops when it sees the claim after its own, or when it has been cut off for as long as `silence`."""
        self._run.publish("fence", {})
        since_fence = self._age("fence.json")
        since_end = max(since_fence, time.time() - report["finishedTime"] / 1000 if report else 0)
        if since_end < self._timeouts["silence"]:
            return False
        stopping = min(since_fence, since_end - self._timeouts["silence"])
        time.sleep(max(0, fence_seconds(self._timeouts) - stopping))
        return True

    def _age(self, name: str) -> float:
        path = self._run.path / name
        return time.time() - path.stat().st_mtime if path.exists() else float("inf")
