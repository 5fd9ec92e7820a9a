"""Settling a job after the soak, and holding its records against what its own processes have witnessed."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from ansible_collections.jobyard.core.plugins.module_utils._job.errors import JobError
from ansible_collections.jobyard.core.plugins.module_utils._job.states import FINAL
from ansible_collections.jobyard.core.plugins.module_utils._operations.settle import history
from soak_story import TIMEOUT_S, Story, soon
from support.witness import Start

Record = dict[str, Any]


class Outcome(NamedTuple):
    figures: Counter[str]
    breaches: list[str]


def judge(story: Story) -> Outcome:
    breaches, figures = [*story.breaches, *stuck(story)], story.figures
    records = records_on(story, "n1")
    breaches += contradictions(story, records)
    figures[f"jobs on {story.site.kind}"] += 1
    figures["starts of a rank"] += len(story.witness.starts())
    figures.update(" ".join(filter(None, ["runs that ended", each["state"], each["reason"]])) for each in records)
    return Outcome(figures, [f"{story.name}: {breach}" for breach in breaches])


def records_on(story: Story, host: str) -> list[Record]:
    target = story.target
    return target.as_user(lambda: history(target.backend(host), target.stored(host=host).job))


def stuck(story: Story) -> Iterator[str]:
    """Every run must end by itself, and then a plain repeat must leave the job succeeded."""

    def active() -> list[Record]:
        return [each for host in story.site.hosts for each in records_on(story, host) if each["state"] not in FINAL]

    if soon(lambda: not active(), TIMEOUT_S, pause=0.5):
        try:
            story.target.submit(**story.job())
        except JobError as error:
            yield f"the last repeat was turned down: {error}"
            return
        soon(lambda: not active(), TIMEOUT_S, pause=0.5)
    last = (active() or records_on(story, "n1"))[-1]
    if last["state"] != "succeeded":
        yield f"it is stuck: run {last['run_number']} is {last['state']} ({last['message']})"


def contradictions(story: Story, records: list[Record]) -> Iterator[str]:
    witness, attempts = story.witness, {str(record["run_number"]): record["attempt"] for record in records}
    for start in witness.overlaps():
        yield f"{described(start)} overlapped another"
    for start, count in Counter(witness.starts()).items():
        if count > 1:
            yield f"{described(start)} was executed {count} times"
        if start.attempt > min(attempts.get(start.label, 0), 1 + story.retries):
            yield f"{described(start)} is not in the record, or is over the budget"
    for record in records:
        ranks = [Start(str(rank), record["attempt"], str(record["run_number"])) for rank in range(story.nodes)]
        if record["state"] == "succeeded" and not set(ranks) <= set(witness.ends()):
            yield f"run {record['run_number']} is said to have succeeded, but did not get to its end"
    repeated = [
        later["run_number"]
        for earlier, later in pairwise(records)
        if earlier["state"] == "succeeded" and earlier["fingerprint"] == later["fingerprint"]
    ]
    if len(repeated) > story.agains:
        yield f"runs {repeated} repeated a success, and only {story.agains} submits asked for that"
    for rank in witness.alive():
        yield f"a process of rank {rank} survives"


def described(start: Start) -> str:
    return f"rank {start.rank} of run {start.label}, attempt {start.attempt},"
