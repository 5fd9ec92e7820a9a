"""How much memory an attempt has on each node."""

from __future__ import annotations

from collections.abc import Sequence

from .._store.store import Run
from .types import AttemptRecord, Intent, Outcome, Spec
from .units import mebibytes

AUTO = "auto"


def is_auto(spec: Spec) -> bool:
    return spec.get("resources", {}).get("memory") == AUTO


def size_after(intent: Intent, earlier: Sequence[Outcome | AttemptRecord]) -> int | None:
    """In MiB, for the attempt that follows these outcomes. Each `oom` among them climbs, where there is a ladder."""
    if "memory" in intent:
        sizes = intent["memory"]["sizes"]
        return sizes[min(sum(outcome.get("reason") == "oom" for outcome in earlier), len(sizes) - 1)]
    typed = intent["spec"].get("resources", {}).get("memory")
    return None if typed is None or typed == AUTO else mebibytes(typed)


def next_size(run: Run) -> int | None:
    """For the attempt that is under way, or else the next."""
    return size_after(run.intent, run.attempt_outcomes() if "memory" in run.intent else [])


def reason_after(intent: Intent, earlier: Sequence[Outcome | AttemptRecord]) -> str | None:
    if "memory" not in intent:
        return None
    first = intent["memory"]["sizes"][0]
    climbed = f"; it has climbed from {first}M after running out" if size_after(intent, earlier) != first else ""
    return f"{intent['memory']['why']}{climbed}"
