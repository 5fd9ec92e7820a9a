"""Submitting an active job again with other limits or resources."""

import time

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import Conflict
from support.target import ending, until

pytest_plugins = ["support.target"]

HELD = f'echo >> "$MARKS/up"; {until("go")}'


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_longer_time_saves_the_run(target, nodes):
    target.submit(run=HELD, nodes=nodes, time="8s")
    target.await_marks("up", nodes)
    assert target.submit(run=HELD, nodes=nodes, time="1h")["changed"]
    time.sleep(10)
    target.mark("go")
    assert (target.wait()["state"], len(target.marked("up"))) == ("succeeded", nodes)


def test_a_shorter_time_ends_it_sooner(target):
    target.submit(run=HELD, time="1h")
    target.await_marks("up")
    ticket = target.lead(run=HELD, time="10s")
    assert ticket["notice"].splitlines()[1:] == ['  - time: "1h"', '  + time: "10s"']
    assert target.wait()["message"] == "reached its time limit of 10s"


def test_a_time_that_has_passed_is_refused_and_stops_nothing(target):
    target.submit(run=HELD)
    target.await_marks("up")
    time.sleep(1)
    with pytest.raises(Conflict, match="would be stopped"):
        target.submit(run=HELD, time="1s")
    target.mark("go")
    assert target.wait()["state"] == "succeeded"


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize(("before", "after", "attempts"), [(0, 2, 3), (5, 0, 1)])
def test_a_changed_budget_counts(target, nodes, before, after, attempts):
    job = {"run": f"{HELD}; exit 3", "nodes": nodes}
    target.submit(**job, retry={"error": before})
    target.await_marks("up", nodes)
    target.submit(**job, retry={"error": after})
    target.mark("go")
    record = target.wait()
    assert (ending(record), record["attempt"]) == (("failed", "error", 3), attempts)


def test_the_same_values_in_other_words_are_no_change(target):
    target.submit(run=HELD, time="2h", resources={"memory": "1G"})
    assert not target.submit(run=HELD, time="120m", resources={"memory": "1024M"}, retry={"error": 0})["changed"]


def test_a_check_changes_nothing(target):
    target.submit(run=HELD, time="1h")
    assert "would change" in target.lead(run=HELD, time="2h", check=True)["notice"]
    assert target.stored().current_spec()["time"] == "1h"


@pytest.mark.parametrize("if_active", ["attach", "replace"])
def test_other_resources_are_a_conflict_that_shows_them_and_cancels_nothing(target, if_active):
    target.submit(run=HELD, resources={"cpus": 1})
    with pytest.raises(Conflict, match=r"- resources.cpus: 1\n  \+ resources.cpus: 2"):
        target.submit(run=HELD, resources={"cpus": 2}, time="1h", if_active=if_active)
    target.mark("go")
    assert (target.wait()["state"], "time" in target.stored().current_spec()) == ("succeeded", False)
