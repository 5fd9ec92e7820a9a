"""What the inventory says about a host."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from ..module_utils._backends.registry import BACKENDS
from ..module_utils._job.errors import InvalidJob
from ..module_utils._job.fields import VARIABLES
from ..module_utils._job.kinds import DURATION, TEXT, Field, FieldError, block, one_of
from ..module_utils._job.units import seconds

_TIMEOUTS = block(
    arrive=Field(DURATION, "How long a gang waits for its next member.", "2m"),
    silence=Field(DURATION, "How long a node may be silent before it counts as lost.", "30s"),
    stop=Field(DURATION, "The time between TERM and KILL.", "5s"),
)
_VARIABLES = {
    "jobyard_backend": Field(one_of(*BACKENDS), "", "host"),
    "jobyard_home": Field(TEXT, ""),
    "jobyard_data": Field(TEXT, ""),
    "jobyard_python": Field(TEXT, ""),
    "jobyard_setup": Field(TEXT, ""),
    "jobyard_env": Field(VARIABLES, "", {}),
    "jobyard_timeouts": Field(_TIMEOUTS, "", _TIMEOUTS.check({})),
}


def site_of(host: str, variable: Callable[[str], Any]) -> dict[str, Any]:
    try:
        checked = block(**_VARIABLES).check({name: variable(name) for name in _VARIABLES})
    except FieldError as error:
        raise InvalidJob(f"In the inventory, for {host}: {error}") from None
    site = {name.removeprefix("jobyard_"): value for name, value in checked.items()}
    return {**site, "timeouts": {name: seconds(value) for name, value in site["timeouts"].items()}}


def place_of(host: str, backend: str) -> str:
    """Name the part of the store that holds a host's jobs. Hosts may share a home and still be different targets."""
    return f"{backend}-{quote(host, safe='')}"


def secrets_of(names: list[str], variable: Callable[[str], Any]) -> dict[str, str]:
    """Find what can be found: a missing one matters only if a run has to be started."""
    secrets = {}
    for name in names:
        value = variable(name)
        value = os.environ.get(name) if value is None else value
        if value is not None:
            try:
                secrets[name] = TEXT.check(value)
            except ValueError:  # Its message would show the value.
                raise InvalidJob(f"secrets: {name} must be text, without NUL and under 128 kB.") from None
    return secrets
