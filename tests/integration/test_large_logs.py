"""A log that takes several answers."""

from ansible_collections.jobyard.core.plugins.module_utils._operations.following import _MOST_LOG_BYTES


def test_it_arrives_whole_and_in_order(user):
    count = _MOST_LOG_BYTES * 5 // 2 // 100
    expected = [f"{number:099}" for number in range(1, count + 1)]
    job = user.job(target="node01", run=f"seq --format %099.0f {count}")
    is_whole = [user.jobyard(verb, job).stdout.splitlines() == expected for verb in ("run", "logs")]
    assert is_whole == [True, True]  # A diff of the lists would take minutes.
