"""The runs that a run comes after. A submit fixes which run each name in `after` means, under `_after` in the job."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from typing import Literal

from .._job import states
from .._job.typed import TypedDict
from .._job.types import Outcome, Predecessor, Record, State
from .._job.words import some
from . import files
from .store import Run


class _Successor(TypedDict):
    name: str
    run_number: int
    place: str


class _Bequest(TypedDict):
    state: State | Literal["removed"]


def reference_to(record: Record, is_here: bool) -> Predecessor:
    return {
        "key": record["key"],
        "run_number": record["run_number"],
        "target": record["target"],
        "state": record["state"],
        "is_here": is_here,
    }


def why_not_after(name: str, bound: Predecessor, state: str) -> str:
    ending = {"failed": "failed", "cancelled": "was cancelled", "removed": "has been removed"}[state]
    return f"it comes after {name} (run {bound['run_number']} on {bound['target']}), which {ending}"


def awaited(run: Run) -> list[Run]:
    """The predecessors that have no outcome yet."""
    return [_beside(run, name, bound) for name, bound in _bound(run).items() if not _ending(run, name, bound)]


def failure(run: Run) -> Outcome | None:
    """The outcome of a run that can never start. Only files decide, since a scheduler forgets."""
    for name, bound in _bound(run).items():
        state = _ending(run, name, bound)
        if state and state != "succeeded":
            return states.failed("dependency", why_not_after(name, bound, state))
    return None


def waiting_message(predecessors: list[Run]) -> str:
    return f"waiting for {some([each.job.name for each in predecessors])}"


def announce(run: Run) -> None:
    """Let the predecessors know whom they hold up."""
    for name, bound in _bound(run).items():
        if bound["state"] not in states.FINAL:
            folder = _beside(run, name, bound).path / "successors"
            with contextlib.suppress(FileNotFoundError):  # It has been removed.
                folder.mkdir(mode=0o700, exist_ok=True)
                note: _Successor = {"name": run.job.name, "run_number": run.number, "place": run.job.target_folder}
                files.publish(folder / f"{run.intent['key']}.json", note)


def successors(run: Run) -> list[Run]:
    """The runs that come after this one, and have no outcome yet."""
    folder = run.whole.path / "successors"
    notes = [files.read(folder / name, _Successor) for name in files.names_in(folder) if name.endswith(".json")]
    runs = [_beside(run, note["name"], note) for note in notes if note]
    return [each for each in runs if each.has("intent") and not each.has("outcome")]


def bequeath(run: Run) -> None:
    """Before a run is removed, leave its outcome with those that may still ask for it."""
    for successor in successors(run):
        outcome = run.read("outcome")
        successor.publish(f"after-{run.job.name}", _Bequest(state=outcome["state"] if outcome else "removed"))


def closure(runs: Iterable[Run], neighbours: Callable[[Run], list[Run]]) -> list[Run]:
    """The runs and all that they lead to, each after those that it leads to. A chain may be too long to recurse on."""
    given = {run.path: run for run in runs}
    ordered, seen = [], set()
    stack = [(run, False) for run in reversed(list(given.values()))]
    while stack:
        run, is_expanded = stack.pop()
        if is_expanded:
            ordered.append(run)
        elif run.path not in seen:
            seen.add(run.path)
            stack += [(run, True), *((given.get(each.path, each), False) for each in neighbours(run))]
    return ordered


def _bound(run: Run) -> dict[str, Predecessor]:
    """Empty on a gang's other hosts, which wait for their leader."""
    with contextlib.suppress(files.UnreadableRecord):  # Its record says so.
        if not run.whole.has("outcome") and not run.whole.intent["gang"].get("node"):
            return dict(run.whole.intent["spec"].get("_after", {}))
    return {}


def _beside(run: Run, name: str, which: Predecessor | _Successor) -> Run:
    return run.job.store.job(which.get("place", run.job.target_folder), name).run(which["run_number"])


def _ending(run: Run, name: str, bound: Predecessor) -> str | None:
    if bound["state"] in states.FINAL:
        return bound["state"]
    if not bound["is_here"]:  # Only in a check, which takes it for granted.
        return "succeeded"
    predecessor = _beside(run, name, bound)
    try:
        # In this order, since a removal leaves its bequest before it takes the run away.
        is_gone = not predecessor.has("intent")
        outcome = predecessor.read("outcome") or run.whole.read(f"after-{name}", _Bequest)
    except files.UnreadableRecord:
        return None
    if outcome:
        return outcome["state"]
    return "removed" if is_gone else None
