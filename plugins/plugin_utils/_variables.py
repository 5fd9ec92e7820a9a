"""Variables and arguments with which a program would not start as it was meant to."""

from __future__ import annotations

import linecache
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import yaml

from ..module_utils._job.kinds import FieldError

# Linux allows 2 MiB by default, which the login environment and the secrets have to share with these.
_MOST_BYTES = 1 << 20
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "CLASSPATH")
_ALTERED_NUMBER = re.compile(r"[-+]?(0[0-7]+|0x[0-9a-fA-F]+|0b[01]+|[0-9]+(:[0-9]+)+|[0-9]+\.[0-9]+0)(?![\w.:])")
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


def misread(value: Any, path: tuple[str | int, ...], origin_of: Callable[[Any], Any]) -> Iterator[FieldError]:
    """The numbers within a value that Ansible has not read as they were typed, such as 010, 12:30 and 1.10."""
    if isinstance(value, Mapping | list):
        for key, each in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from misread(each, (*path, key), origin_of)
    elif isinstance(value, int | float) and (origin := origin_of(value)) and origin.path and origin.col_num:
        typed = _ALTERED_NUMBER.match(linecache.getline(origin.path, origin.line_num), origin.col_num - 1)
        if typed and yaml.safe_load(typed[0]) == value:  # In an encrypted file, other text is at that place.
            where = f"{origin.path}:{origin.line_num}"
            yield FieldError(f"Ansible reads the value at {where} as another number. Put it in quotes.", path)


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
