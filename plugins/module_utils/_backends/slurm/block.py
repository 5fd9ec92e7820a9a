"""The `slurm` block: `script`, `args`, and any long option of sbatch."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

from ..._job.kinds import FLAG, TEXT, TEXT_OR_TEXTS, Block, FieldError, Kind, list_of, mapping, text, within

# Options that need no value. For all others, "no" and "off" are text.
FLAGS = frozenset(
    {"contiguous", "exclusive", "get-user-env", "hold", "ignore-pbs", "nice", "no-kill", "no-requeue", "overcommit"}
    | {"oversubscribe", "propagate", "quiet", "reboot", "requeue", "spread-job", "use-min-nodes", "verbose", "wait"}
)
_OWN = {"script": TEXT, "args": list_of(TEXT)}
_NO_SUBMIT = {
    "wrap": "Give the command as run.",
    "wait": "jobyard follows the job by itself.",
    "test-only": "Use --check.",
    **dict.fromkeys(("help", "usage", "version"), "It submits nothing."),
}


def _option(name: str, value: Any) -> str | bool:
    """Give the option's text, True for a bare flag, or False to leave it out."""
    if name in _NO_SUBMIT:
        raise ValueError(f"this option cannot be passed on. {_NO_SUBMIT[name]}")
    if name in ("time", "time-min") and isinstance(value, (int, float)):
        raise ValueError(
            f"YAML may have made {value} of a clock time, and sbatch would read minutes. Put it in quotes."
        )
    if isinstance(value, (list, tuple)):
        return ",".join(list_of(TEXT).check(value))
    if value in (None, ""):
        if name not in FLAGS:
            raise ValueError("has no value. Give one, or write true for an option that takes none.")
        return True
    words = ("true", "false", "yes", "no", "on", "off") if name in FLAGS else ("true", "false")
    if str(value).lower() not in words:
        return text(value)
    is_on: bool = FLAG.check(value)
    return ("yes" if is_on else "no") if name == "kill-on-invalid-dep" else is_on


def _options(given: Any) -> dict[str, str | bool]:
    options: dict[str, str | bool] = {}
    for key, value in mapping(given).items():
        name = str(key).lstrip("-").replace("_", "-")
        if name in ("script", "args"):
            raise FieldError("belongs in the job, not in the inventory.", (key,))
        if not re.fullmatch(r"[a-z][a-z0-9-]+", name):
            raise FieldError("is not a long option of sbatch, such as partition or mail_type.", (key,))
        if name in options:
            raise FieldError("is given twice, once with _ and once with -.", (key,))
        options[name] = within(key, partial(_option, name), value)
    return options


def _block(given: Any) -> dict[str, object]:
    block: dict[str, object] = {**_options({key: value for key, value in mapping(given).items() if key not in _OWN})}
    block.update({key: within(key, kind.check, given[key]) for key, kind in _OWN.items() if given.get(key)})
    if "args" in block and "script" not in block:
        raise FieldError("needs script, which they are passed to.", ("args",))
    return block


_SCHEMA = {
    "type": ("object",),
    "properties": {key: kind.schema for key, kind in _OWN.items()},
    "propertyNames": {"pattern": "^[-_]*[a-z][a-z0-9_-]+$"},
    "additionalProperties": TEXT_OR_TEXTS,
}
BLOCK = Block(
    Kind(_block, "dict", schema=_SCHEMA),
    Kind(_options, "dict"),
    "C(script) is a batch script on the controller, which takes the place of O(run), and C(args) is a list of its "
    "arguments. Any other key is a long option of sbatch, with C(_) or C(-) alike. Only Slurm reads the block.",
    # The other options only say where and when.
    fingerprint_keys=("args", "array", "chdir", "export", "input", "nodes", "ntasks", "ntasks-per-node"),
    files=("script",),
    list_keys=("args",),
    misplaced_keys=("partition", "account", "qos"),
)
