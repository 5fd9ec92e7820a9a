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


def check_pin_and_chdir_are_settled_in_turn(target, *shapes):
    """Each shape makes a job of two processes. The first also starts in a folder that its predecessor makes."""
    train, *readers = steps(target, "train", *(f"read{number}" for number in range(len(shapes))))
    models = target.marks.resolve()
    (models / "old").mkdir()
    (models / "latest").symlink_to("old")
    train.submit(run=f'{until("go")}; cd "$MARKS"; mkdir new; ln -sfn new latest; ln -s new made')
    job = {"run": 'echo "$MODEL" >> "$MARKS/ran"; touch here', "after": [train.name]}
    job["pin"] = {"MODEL": str(models / "latest")}
    for reader, shape in zip(readers, [{**shapes[0], "chdir": str(models / "made")}, *shapes[1:]], strict=True):
        reader.submit(**job, **shape)
    target.mark("go")
    assert [reader.wait()["state"] for reader in readers] == ["succeeded"] * len(shapes)
    assert target.marked("ran") == [str(models / "new")] * 2 * len(shapes)
    assert (models / "new/here").exists()
