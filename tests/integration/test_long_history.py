"""A look at a job costs the same however often it has run."""

import os
import shutil
from pathlib import Path

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._store.project import named
from support.target import respond
from support.waiting import eventually

pytest_plugins = ["support.target"]


def touched_by(message, monkeypatch):
    """The reply, and the path of each file that was opened, listed or looked for."""
    paths = []

    def noting(function):
        return lambda path, *more, **options: paths.append(str(path)) or function(path, *more, **options)

    with monkeypatch.context() as patch:
        for owner, name in ((os, "stat"), (os, "open"), (os, "listdir"), (Path, "open")):
            patch.setattr(owner, name, noting(getattr(owner, name)))
        return respond(message), paths


@pytest.mark.parametrize("fields", [{}, {"if_active": "queue"}, {"matrix": {"A": [1]}}], ids=str)
def test_status_touches_only_the_last_two_runs(target, monkeypatch, fields):
    target.pool = 1
    first = target.stored(target.run(run="true", **fields)["run_number"])
    job = first.job
    eventually(lambda: not target.processes())  # The supervisor may still be writing there.
    first.intent["spec"]["_project"] = named("vision")
    (first.path / "intent.json").unlink()
    first.publish("intent", first.intent)
    common = {"site": target.site(), "backend": "host", "check": True, "name": job.name}
    messages = [
        {**common, "host": host, "operation": operation, **more}
        for host, operation, more in [
            ("n1", "one_job", {"projects": {job.name: named("vision")}, "is_only_host": True}),
            ("alias", "one_job", {"projects": {job.name: named("vision")}, "is_only_host": True}),
            ("n1", "look", {}),
            ("n1", "all_jobs", {}),
        ]
    ]
    counts = {}
    for last in (5, 200):
        for number in range(2, last + 1):
            shutil.copytree(job.run(1).path, job.run(number).path, dirs_exist_ok=True)
        answers = [touched_by(dict(message), monkeypatch) for message in messages]
        assert [reply["record"]["run_number"] for reply, _ in answers[:2]] == [last, last]
        in_runs = [[path for path in paths if path.startswith(f"{job.path}/")] for _, paths in answers]
        numbers = {Path(path).relative_to(job.path).parts[0] for paths in in_runs for path in paths}
        assert numbers == {str(last - 1), str(last)}
        counts[last] = list(map(len, in_runs))
    assert counts[200] == counts[5]


def test_status_settles_a_run_that_was_killed_just_before_the_queued_one_started(target):
    for _ in range(2):
        target.run(run="true", if_active="queue", again=True)
    (target.stored(1).path / "outcome.json").unlink()
    assert target.record()["run_number"] == 2
    assert target.stored(1).has("outcome")
