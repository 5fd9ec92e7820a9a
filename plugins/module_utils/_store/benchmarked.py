"""What a benchmark has timed, as its record and its report show it."""

from __future__ import annotations

import json
import re
import shlex

from .._job.benchmark import points_to_time
from .._job.types import Spec
from .._programs.registry import program_of

_MASK = "********"
# Credentials belong in `secrets`, which no spec holds. But people do write them into `env`, and reports are passed on.
_CREDENTIAL = re.compile(r"(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|(API|ACCESS|SECRET|PRIVATE)_?KEY)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(://[^\s/:@]*:)[^\s/]+@")


def command_of(spec: Spec) -> str:
    """`run` as one would type it, or else the program's block."""
    if "run" in spec:
        text = spec["run"] if isinstance(spec["run"], str) else shlex.join(spec["run"])
    else:
        name = program_of(spec).name
        text = json.dumps({name: spec.get(name)}, ensure_ascii=False)
    return _without_passwords(text)


def env_of(spec: Spec) -> dict[str, str]:
    """A variable that every point overrides has had no effect, and is left out."""
    overridden = set.intersection(*map(set, points_to_time(spec)))
    return {
        name: _MASK if _CREDENTIAL.search(name) else _without_passwords(value)
        for name, value in spec.get("env", {}).items()
        if name not in overridden
    }


def _without_passwords(text: str) -> str:
    return _URL_PASSWORD.sub(rf"\1{_MASK}@", text)
