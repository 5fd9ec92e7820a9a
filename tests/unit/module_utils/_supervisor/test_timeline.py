from ansible_collections.jobyard.core.plugins.module_utils._supervisor.timeline import Timeline, summed


def test_a_long_run_keeps_its_peak_in_a_bounded_space():
    timeline = Timeline()
    for second in range(10_000):
        timeline.add(second, 900 if second == 5000 else 100)
    step, values = timeline.as_json().values()
    assert len(values) <= 128
    assert (values.index(900), set(values)) == (int(5000 / step), {100, 900})


def test_a_gap_holds_the_last_value():
    timeline = Timeline()
    for elapsed, value in ((0.01, 9), (0.02, 5), (0.16, 7)):
        timeline.add(elapsed, value)
    assert timeline.as_json()["memory_bytes"] == [9, 5, 5, 7]


def test_nodes_add_up_at_the_longest_step():
    nodes = [{"step_s": 0.1, "memory_bytes": [1, 2, 3]}, {"step_s": 0.05, "memory_bytes": [10, 20, 40]}]
    assert summed(nodes) == {"step_s": 0.1, "memory_bytes": [21, 42, 3]}
