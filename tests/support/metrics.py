"""What `metrics` must do on every back end that has a supervisor."""

from ansible_collections.jobyard.core.plugins.module_utils._operations import metrics

from .target import until
from .waiting import eventually


def line(**values):
    """Bash that adds a line to m.json. The values may be variables."""
    pairs = ", ".join(rf"\"{name}\": {value}" for name, value in values.items())
    return f'echo "{{{pairs}}}" >> m.json'


def numbers(record, name="loss"):
    return [point["metrics"].get(name) for point in record["points"]]


def check_a_sweep_of_gangs(target, **fields):
    """Each point's first node counts, while it runs and afterwards, and a failed point is not the best."""
    run = f"[ $RANK = 0 ] || exit 0; {line(step=1, loss='1$N')}; {until('go')}; {line(step=2, loss='$N')}; [ $N != 1 ]"
    target.submit(run=run, nodes=2, matrix={"N": [1, 2]}, metrics={"file": "m.json", "best": "loss"}, **fields)
    eventually(lambda: {11, 12} & set(numbers(target.record())))
    assert target.record()["metrics"] == {}
    target.mark("go")
    record = target.wait()
    assert ([point["state"] for point in record["points"]], numbers(record)) == (["failed", "succeeded"], [1, 2])
    assert record["metrics"] == {"step": 2, "loss": 2}
    (curves,) = target.call(metrics.curves, run_path=str(target.stored().path), places=[1])["curves"]
    assert curves == {"across": "step", "lines": {"loss": [[1, 12], [2, 2]]}}
