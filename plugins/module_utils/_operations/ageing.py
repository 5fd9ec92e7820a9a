"""Which runs are old, and needed by none that stays."""

from __future__ import annotations

import time
from collections import defaultdict

from .._job.types import Intent
from .._store import files
from .._store.store import Run, StoredJob


def expired(runs: list[Run], names: list[str] | None, cutoff: float) -> list[Run]:
    """`runs` are all that a store has, each job's in order. Only jobs with one of the `names`, if given, lose any.

    A job loses its history from the oldest run on. With a gap, or without its end, the history would mislead a submit.
    """
    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(max(0, cutoff)))
    intents = {run: intent_of(run) for run in runs}
    by_path = {run.path: run for run in runs}
    following = {run: later for run, later in zip(runs, runs[1:]) if run.path.parent == later.path.parent}
    # Hosts that share a home each have a copy of a gang's run, and a predecessor may be another target's.
    by_key: dict[str | None, list[Run]] = defaultdict(list)
    for run, intent in intents.items():
        if intent:
            by_key[intent["key"]].append(run)

    def needs(run: Run) -> list[Run]:
        intent = intents[run]
        if not intent:  # It may have taken points from any earlier run.
            return [other for other in runs if other.path.parent == run.path.parent]
        keys = [intent["key"], *(bound["key"] for bound in intent["spec"].get("_after", {}).values())]
        numbers = {*(number for _, number, _ in intent.get("carried", ())), *intent.get("inherits_from", ())}
        own = [following.get(run), *(by_path.get(run.job.run(number).path) for number in numbers)]
        return [*filter(None, own), *(other for key in keys for other in by_key.get(key, ()))]

    kept = {run for run in runs if not (_is_named(run.job, names) and _has_ended_before(run, stamp))}
    reached = set(kept)
    while reached:
        reached = {other for run in reached for other in needs(run)} - kept
        kept |= reached
    return [run for run in runs if run not in kept]


def intent_of(run: Run) -> Intent | None:
    """None if it cannot be read."""
    try:
        return run.intent
    except files.UnreadableRecord:
        return None


def _is_named(job: StoredJob, names: list[str] | None) -> bool:
    return names is None or job.name in names


def _has_ended_before(run: Run, stamp: str) -> bool:
    try:
        outcome = run.read("outcome")
    except files.UnreadableRecord:
        return False
    return bool(outcome and outcome.get("ended_at", stamp) < stamp and (intent_of(run) or outcome.get("forced")))
