"""A back end without processes, as a seam for faults. Its queue is files, so that it outlives a killed submitter."""

import os

from ansible_collections.jobyard.core.plugins.module_utils._backends.base import Backend, Refused, Unavailable, Unclear
from ansible_collections.jobyard.core.plugins.module_utils._job import states
from ansible_collections.jobyard.core.plugins.module_utils._store import files
from ansible_collections.jobyard.core.plugins.module_utils._store.store import run_at

FAULTS = ("away", "refuses", "loses its answer", "accepts late")


class Scheduler(Backend):
    """A job is a link to its run, in the folder `late`, `queued` or `running`."""

    can_wait = True

    def __init__(self, path):
        super().__init__({"backend": "scheduler"})
        self.path = path
        self.fault = None
        self.is_silent = False
        for stage in ("late", "queued", "running"):
            (path / stage).mkdir(parents=True)

    def jobs(self, stage):
        return sorted(map(int, os.listdir(self.path / stage)))

    def target_folder(self, host):
        return "scheduler"

    def request(self, run):
        return {}

    def submit(self, run):
        if self.fault in ("away", "refuses"):
            raise (Unavailable if self.fault == "away" else Refused)(self.fault)
        (self.path / ("late" if self.fault == "accepts late" else "queued") / str(run.number)).symlink_to(run.path)
        if self.fault:
            raise Unclear(self.fault)
        return {"native_id": str(run.number)}

    def find(self, run):
        return {"native_id": str(run.number)} if self._knows(run) else None

    def poll(self, runs):
        if self.is_silent:
            return [{"state": "unknown", "message": "no answer"} for _ in runs]
        return [None if self._knows(run) else states.failed("lost", "it has vanished") for run in runs]

    def cancel(self, run, force):
        for stage in ("queued", "running"):
            (self.path / stage / str(run.number)).unlink(missing_ok=True)

    def _knows(self, run):
        return run.number in (*self.jobs("queued"), *self.jobs("running"))

    # The rest is what happens on the cluster.

    def run_of(self, stage, number):
        return run_at(os.readlink(self.path / stage / str(number)))

    def start(self, stage, number):
        """Do as a supervisor does. Returns whether the user's program has started."""
        run, job = self.run_of(stage, number), self.path / stage / str(number)
        if not run.has("intent") or not run.attempt(1).publish("claim", {"receipt": {"native_id": str(number)}}):
            job.unlink()
            return False
        job.rename(self.path / "running" / job.name)
        run.attempt(1).publish("start", {"started_at": files.now(), "hosts": ["node"]})
        return True

    def end(self, number, outcome, parts):
        """The supervisor lives to write the outcomes of so many `parts`: the attempt, then the run."""
        run = self.run_of("running", number)
        for write in (run.attempt(1).end, run.finish)[:parts]:
            write(outcome)
        self.cancel(run, force=True)

    def notice_cancels(self):
        for run in [self.run_of(stage, number) for stage in ("queued", "running") for number in self.jobs(stage)]:
            if run.is_cancelled():
                self.cancel(run, force=False)
