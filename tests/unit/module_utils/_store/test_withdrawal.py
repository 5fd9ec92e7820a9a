import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job import states
from ansible_collections.jobyard.core.plugins.module_utils._store.record import counts
from ansible_collections.jobyard.core.plugins.module_utils._store.store import Run


@pytest.mark.parametrize("has_started", [False, True])
def test_a_gang_that_starts_while_it_is_being_withdrawn_stays_in_the_history(tmp_path, has_started):
    run = Run(tmp_path / "jobs/target/name/1")
    run.attempt(1).path.mkdir(parents=True)
    run.ask_to_stop(states.withdrawn("node02 could not join"))
    if has_started:
        run.attempt(1).publish("start", {"started_at": "2027-01-01T00:00:00Z", "hosts": ["node01", "node02"]})
    run.finish(states.cancelled())
    assert counts(run) == has_started
    assert (run.read("outcome")["state"], run.read("outcome")["message"]) == ("cancelled", "node02 could not join")
