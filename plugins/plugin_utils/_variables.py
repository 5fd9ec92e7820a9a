"""Variables and arguments with which a program would not start as it was meant to."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..module_utils._job.kinds import FieldError

# Linux allows 2 MiB by default, which the login environment and the secrets have to share with these.
_MOST_BYTES = 1 << 20
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "CLASSPATH")
_EXPANDED_BY_THE_LOADER = {"ORIGIN", "LIB", "PLATFORM"}


def unexpanded(variables: Any, field: str, script: str) -> Iterator[FieldError]:
    """Values that build on the variable itself, or on others in a search path, which only a shell would do."""
    for name, value in variables.items() if isinstance(variables, Mapping) else ():
        used = set(re.findall(r"\$\{?([A-Za-z_]\w*)", value)) if isinstance(value, str) else set()
        if name in used or (name in _SEARCH_PATHS and used - _EXPANDED_BY_THE_LOADER):
            yield FieldError(
                f'values are never expanded, so the "$" would arrive as typed. Write export {name}="..." in {script}.',
                (field, name),
            )


def check_size(spec: dict[str, Any]) -> None:
    arguments = spec["run"] if isinstance(spec.get("run"), list) else []
    sizes = {
        "env": sum(len(name) + len(value.encode(errors="replace")) for name, value in spec.get("env", {}).items()),
        "run": sum(len(argument.encode(errors="replace")) for argument in arguments),
    }
    if sum(sizes.values()) > _MOST_BYTES:
        raise FieldError(
            "a job's variables and arguments may hold 1 MiB in all. Ship the data as a file in workdir.",
            (max(sizes, key=sizes.__getitem__),),
        )
