"""Any sequence of submits, kills, cancels, retries and removals, on the real operations and store, against a model."""

import contextlib
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job import fields, states
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import Conflict, JobError, NoSuchJob, Unreachable
from ansible_collections.jobyard.core.plugins.module_utils._operations import control, payload, removal, settle, submit
from ansible_collections.jobyard.core.plugins.module_utils._store.store import Store
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.site import site_of
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from support.crashes import END, killed_at
from support.scheduler import FAULTS, Scheduler

CODES = st.sampled_from(["old", "new"])
IF_ACTIVE = st.sampled_from(["attach", "queue", "replace"])
MOST_STEPS = 26


@dataclass
class Run:
    number: int
    code: str
    if_active: str
    state: str = "pending"


class OneJob(RuleBasedStateMachine):
    """Reading settles runs, so it is a rule and no invariant: the other operations have to meet unsettled ones too."""

    def __init__(self):
        super().__init__()
        self.path = Path(tempfile.mkdtemp())
        self.scheduler, self.store = Scheduler(self.path / "cluster"), Store(str(self.path / "home"))
        self.job = self.store.job("scheduler", "job")
        self.runs = []
        self.highest = 0

    def teardown(self):
        try:
            self.read()
        finally:
            shutil.rmtree(self.path)

    @property
    def active(self):
        return [run for run in self.runs if run.state in ("pending", "running")]

    def call(self, operation, **request):
        common = {"name": "job", "host": "login", "target_folder": "scheduler", "site": site_of("login", {}.get)}
        return operation(self.scheduler, self.store, {**common, "check": False, "purge": False, **request})

    def send(self, code, if_active, again=False, **more):
        request = {"spec": fields.parse({"name": "job", "run": code, "if_active": if_active}), "again": again}
        request |= {"target": "login", "backend": "slurm", "nodes": 1, "gang": {}, "floor": 0, "may_start": True}
        return self.call(submit.submit, **request | more, snapshot=None, secrets={}, gang_key="", runtime=None)

    def expected(self, code, if_active, again):
        """The table of running-again.md: an action, and the run that the submit answers with if it starts none."""
        same = [run for run in self.active if run.code == code]
        if same and not (again and if_active == "queue"):
            return "attach", same[-1]
        if self.active:
            return {"attach": "conflict", "queue": "start", "replace": "replace"}[if_active], None
        if self.runs and (self.runs[-1].state, self.runs[-1].code, again) == ("succeeded", code, False):
            return "done", self.runs[-1]
        return "start", None

    def add(self, run):
        assert run.number > self.highest
        self.highest = run.number
        self.runs.append(run)

    def submit_as_expected(self, code, if_active, again, fault=None, **more):
        action, found = self.expected(code, if_active, again)
        if action == "conflict":
            with pytest.raises(Conflict):
                self.send(code, if_active, again, **more)
        elif found:
            record = self.send(code, if_active, again, **more)["record"]
            assert (record["run_number"], record["state"], record["changed"]) == (found.number, found.state, False)
        else:
            for run in self.active if action == "replace" else []:
                run.state = "cancelled"
            if fault:
                with pytest.raises(JobError, match=fault):
                    self.send(code, if_active, again, **more)
            else:
                self.add(Run(self.send(code, if_active, again, **more)["record"]["run_number"], code, if_active))

    @initialize(state=st.sampled_from(["succeeded", "running", "failed", "new"]), code=CODES)
    def begin(self, state, code):
        """Chance alone would seldom get so far."""
        if state != "new":
            self.submit(code, "attach", again=False)
            self.start_the_next()
        if state in states.FINAL:
            self.end(state == "succeeded", parts=2)

    @rule(code=CODES, if_active=IF_ACTIVE, again=st.booleans())
    def submit(self, code, if_active, again):
        self.submit_as_expected(code, if_active, again)

    @rule(code=CODES, if_active=IF_ACTIVE, fault=st.sampled_from(FAULTS))
    def submit_to_a_faulty_scheduler(self, code, if_active, fault):
        self.scheduler.fault = fault
        self.submit_as_expected(code, if_active, False, fault)
        self.scheduler.fault = None

    @rule(code=CODES, if_active=IF_ACTIVE, step=st.sampled_from(range(MOST_STEPS + 1)))
    def submit_and_be_killed(self, code, if_active, step):
        def send():
            with contextlib.suppress(Conflict):
                self.send(code, if_active)

        action, _ = self.expected(code, if_active, False)
        before = {run.number for run in self.job.runs()}
        killed_at(step, send)
        self.take_cancels(are_allowed=action == "replace")
        for number in {run.number for run in self.job.runs()} - before:
            assert action in ("start", "replace")
            is_accepted = number in self.scheduler.jobs("queued")
            self.add(Run(number, code, if_active, "pending" if is_accepted else "failed"))

    def take_cancels(self, are_allowed):
        """After a kill, only the markers say how far a cancel has come."""
        for run in (run for run in self.active if self.job.run(run.number).is_cancelled()):
            assert are_allowed
            run.state = "cancelled"
        self.scheduler.notice_cancels()

    @precondition(lambda self: self.runs)
    @rule(data=st.data())
    def retry(self, data):
        run = data.draw(st.sampled_from(self.runs))
        spec = self.call(control.stored, run=run.number)["spec"]
        self.submit_as_expected(run.code, run.if_active, False, spec=spec, is_retry=True)

    @precondition(lambda self: self.active)
    @rule(step=st.none() | st.integers(0, 8))
    def cancel(self, step):
        if step is None:
            records = self.call(control.cancel, force=False)["records"]
            assert [each["state"] for each in records] == ["cancelled"] * len(self.active)
        is_whole = step is None or killed_at(step, lambda: self.call(control.cancel, force=False)) == END
        self.take_cancels(are_allowed=True)
        assert not (is_whole and self.active)

    @precondition(lambda self: self.runs)
    @rule(is_prune=st.booleans())
    def remove(self, is_prune):
        if is_prune:
            self.call(removal.prune, names=None, older_than=-60)
            self.runs = [run for run in self.runs if self.active and run.number >= self.active[0].number]
        elif self.active:
            with pytest.raises(Conflict):
                self.call(removal.remove)
        else:
            self.call(removal.remove)
            self.runs = []
            with pytest.raises(NoSuchJob):
                self.call(control.stored)

    @precondition(lambda self: self.scheduler.jobs("queued") and not self.scheduler.jobs("running"))
    @rule()
    def start_the_next(self):
        number = self.scheduler.jobs("queued")[0]
        waiting = [run for run in self.active if run.number == number]
        assert self.scheduler.start("queued", number) == bool(waiting)
        for run in waiting:
            run.state = "running"

    @precondition(lambda self: self.scheduler.jobs("late"))
    @rule()
    def start_what_was_accepted_late(self):
        assert not self.scheduler.start("late", self.scheduler.jobs("late")[0])

    @precondition(lambda self: self.scheduler.jobs("running"))
    @rule(succeeds=st.sampled_from([True, True, False]), parts=st.sampled_from([2, 1, 0]))
    def end(self, succeeds, parts):
        (run,) = (run for run in self.runs if run.state == "running")
        self.scheduler.end(run.number, states.succeeded() if succeeds else states.failed("error", "it failed"), parts)
        run.state = "succeeded" if succeeds and parts else "failed"

    @precondition(lambda self: self.active)
    @rule(code=CODES, if_active=IF_ACTIVE)
    def submit_while_the_scheduler_is_silent(self, code, if_active):
        self.scheduler.is_silent = True
        with pytest.raises(Unreachable, match="nothing was submitted"):
            self.send(code, if_active, again=True)
        self.scheduler.is_silent = False

    @rule()
    def read(self):
        records = [record for _, record in settle.history(self.scheduler, self.job)]
        assert [(each["run_number"], each["state"]) for each in records] == [
            (run.number, run.state) for run in self.runs
        ]

    @invariant()
    def the_cluster_has_each_active_run_and_runs_no_other(self):
        assert self.scheduler.jobs("running") == [run.number for run in self.runs if run.state == "running"]
        assert set(self.scheduler.jobs("queued")) >= {run.number for run in self.runs if run.state == "pending"}


@pytest.fixture(autouse=True)
def nothing_slow(monkeypatch):
    monkeypatch.setattr(payload, "install_runtime", lambda store, _: store.create() or store.runtime("none"))
    monkeypatch.setattr("os.fsync", lambda _: None)
    monkeypatch.setattr("time.sleep", lambda _: None)


def test_no_sequence_breaks_the_promise():
    run_state_machine_as_test(OneJob, settings=settings(stateful_step_count=16))


def test_the_steps_that_are_drawn_reach_through_a_whole_submit():
    left = []
    for step in range(MOST_STEPS + 1):
        job = OneJob()
        job.begin(state="running", code="old")
        job.submit_and_be_killed("new", "replace", step)
        left.append((*(run.state for run in job.runs), job.job.run(2).has("receipt")))
        job.teardown()
    assert list(dict.fromkeys(left)) == [
        ("running", False),
        ("running", "failed", False),
        ("cancelled", "failed", False),
        ("cancelled", "pending", False),
        ("cancelled", "pending", True),
    ]
