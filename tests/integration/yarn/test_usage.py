import pytest
from support.usage import MIB, holding


def test_a_benchmarks_samples_are_measured_in_the_containers_and_outlive_a_cancel(edge, yarn):
    hold_up = '[ $RANK = 1 ] || { echo >> "$MARKS/ran"; [ $(wc -l < "$MARKS/ran") -lt 4 ] || sleep 300; }'
    run = f"{hold_up}; {holding('$((P + 50 * RANK))')}"
    edge.submit(run=run, nodes=2, matrix={"P": [20, 60]}, benchmark={"runs": 5}, resources={"memory": "256M"})
    edge.await_marks("ran", 4)
    (record,) = edge.cancel()
    samples = [sample for point in record["points"] for sample in point["samples"]]
    peaks = [node["peak_memory_bytes"] / MIB for sample in samples for node in sample["nodes"]]
    assert peaks == pytest.approx([30, 80, 30, 80, 70, 120], abs=20)
    assert (record["state"], len(yarn.applications(edge.name))) == ("cancelled", 1)
    assert record["usage"]["peak_memory_bytes"] == samples[-1]["peak_memory_bytes"]
    assert record["machines"][0]["cpus"] >= 1
