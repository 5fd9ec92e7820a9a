"""What may differ between an active run and a submit with the same fingerprint: its limits, resources and placement."""

from __future__ import annotations

import json

from .._backends.registry import BACKENDS
from .._job.blocks import BLOCKS
from .._job.memory import AUTO
from .._job.types import Spec
from .._job.units import mebibytes, seconds
from .store import AMENDABLE, Run

# A program's block says nothing of placement.
_FIXED = ("resources", "parallel", *BACKENDS)
_UNITS = {"time": seconds, "checkpoint.before": seconds, "resources.memory": mebibytes}


def changes(run: Run, spec: Spec) -> dict[str, tuple[object, object]]:
    """The old and the new value of each setting that the user has changed, by its name, such as resources.gpus."""
    current = run.current_spec()
    old, new = _settings(current), _settings(spec)
    found = {}
    for name in sorted({*old, *new}):
        is_same = _meaning(run, name, old.get(name)) == _meaning(run, name, new.get(name))
        if not is_same and (_is_written(current, name) or _is_written(spec, name)):
            found[name] = old.get(name), new.get(name)
    return found


def is_amendable(name: str) -> bool:
    return name.partition(".")[0] in AMENDABLE


def shown(changed: dict[str, tuple[object, object]]) -> str:
    lines = []
    for name, values in changed.items():
        for sign, value in zip("-+", values):
            if value is not None:
                lines.append(f"  {sign} {name}: {json.dumps(value, ensure_ascii=False)}")
    return "\n".join(lines)


def _settings(spec: Spec) -> dict[str, object]:
    settings: dict[str, object] = {}
    for field in (*AMENDABLE, *_FIXED):
        value = spec.get(field)
        if isinstance(value, dict):
            # The contents of a block's files are in the fingerprint, and their paths may differ between controllers.
            paths = BLOCKS[field].files if field in BLOCKS else ()
            settings.update({f"{field}.{key}": each for key, each in value.items() if key not in paths})
        elif value is not None:
            settings[field] = value
    return settings


def _is_written(spec: Spec, name: str) -> bool:
    """Whether the user has given the setting. The inventory may have supplied it instead."""
    return _settings(spec).get(name) not in (None, spec.get("_supplied", {}).get(name))


def _meaning(run: Run, name: str, value: object) -> object:
    if name.startswith("retry."):
        # Only for a lost node does a written 0 differ from none. A run that cannot be amended has stored both as 0.
        return value if name == "retry.lost" and run.intent.get("is_amendable") else value or None
    return _UNITS[name](value) if name in _UNITS and isinstance(value, str) and value != AUTO else value
