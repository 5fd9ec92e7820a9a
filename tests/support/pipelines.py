"""What `after` promises on one target, whichever back end it has."""

import copy

from .target import ending, until
from .waiting import eventually

NOTE = 'echo "${JOB_NAME##*.}" >> "$MARKS/ran"'


def steps(target, *names):
    """The same target under further job names."""
    copies = [copy.copy(target) for _ in names]
    for each, name in zip(copies, names, strict=True):
        each.name = f"{target.name}.{name}"
    return copies


def await_alone(step, number=1):
    """Wait by its files, since reading a record would settle the run, and so do the work of a controller."""
    eventually(lambda: step.stored(number).has("outcome"), timeout=200)
    return step.record(number)


def check_a_failure_fails_all_successors(target):
    first, second, third = steps(target, "first", "second", "third")
    first.submit(run=f"{until('go')}; exit 7")
    second.submit(run=NOTE, after=[first.name])
    third.submit(run=NOTE, after=[second.name])
    assert (third.record()["state"], third.record()["message"]) == ("pending", f"waiting for {second.name}")
    target.mark("go")
    record = await_alone(third)
    assert ending(record) == ending(second.record()) == ("failed", "dependency", None)
    assert record["message"] == f"it comes after {second.name} (run 1 on n1), which failed"
    assert target.marked("ran") == []
    return first, second, third
