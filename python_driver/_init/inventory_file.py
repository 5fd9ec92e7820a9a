"""Adding a host to a YAML inventory. Lines are only inserted, so all that the user wrote stays as it is."""

import fcntl
import json
import os
import shutil
import sys
import tempfile
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from .._errors import InvalidJob

# The second serves where the first is written between braces. Both mean the same to Ansible.
_GROUPS = ("all", "ungrouped")
_BOM = "\ufeff"


def entry_text(host: str, variables: Mapping[str, object]) -> str:
    return yaml.safe_dump({host: dict(variables)}, sort_keys=False, allow_unicode=True, width=sys.maxsize)


def add_host(path: Path, entry: str) -> None:
    real = Path(os.path.realpath(path))  # A link into the user's dotfiles stays one.
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        folder = os.open(real.parent, os.O_RDONLY)
        try:
            _lock(folder)
            _rewrite(real, entry)
        finally:
            os.close(folder)
    except (OSError, UnicodeDecodeError, _NoPlace) as error:
        cause = getattr(error, "strerror", None) or error
        raise InvalidJob(f"{path} is unchanged: {cause}. Add this to a group's hosts yourself:\n{entry}") from None


class _NoPlace(Exception):
    pass


def _lock(folder: int) -> None:
    """Against another `init`, whose host would be lost."""
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
    except OSError:  # As on NFS, which locks no folder.
        return


def _rewrite(path: Path, entry: str) -> None:
    exists = path.exists()
    if exists and not os.access(path, os.W_OK):
        raise _NoPlace("it is read-only")
    text = with_host(path.read_bytes().decode() if exists else "", entry)
    with tempfile.TemporaryDirectory(prefix=".jobyard-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.touch(0o600)  # An inventory may come to hold a password.
        with draft.open("wb") as stream:
            stream.write(text.encode())
            stream.flush()
            os.fsync(stream.fileno())
        if exists:
            shutil.copymode(path, draft)
        draft.replace(path)


def with_host(text: str, entry: str) -> str:
    """An insertion counts only if the result reads as the same inventory with one more host."""
    bom, text = _BOM if text.startswith(_BOM) else "", text.removeprefix(_BOM)
    for group in _GROUPS:
        try:
            expected = _read(text)
            hosts = _mapping_at(_mapping_at(expected, group), "hosts")
            if hosts.keys() & _read(entry).keys():  # Another `init` has been quicker.
                return bom + text
            hosts.update(_read(entry))
            changed = _inserted(text, [group, "hosts"], entry)
            if _read(changed) == expected:
                return bom + changed
        except (yaml.YAMLError, _NoPlace):
            continue
    raise _NoPlace("its layout has no place for further lines")


def _read(text: str) -> dict[str, Any]:
    # By way of JSON, so that an alias is a copy and a change to its anchor shows.
    content = json.loads(json.dumps(yaml.load(text, yaml.BaseLoader))) or {}
    if not isinstance(content, dict):
        raise _NoPlace
    return content


def _mapping_at(parent: dict[str, Any], key: str) -> dict[str, Any]:
    child = parent[key] = parent.get(key) or {}
    if not isinstance(child, dict):
        raise _NoPlace
    return child


def _inserted(text: str, path: list[str], entry: str) -> str:
    """Put the entry last under the path's keys, with those that are missing."""
    newline = "\r\n" if "\r\n" in text else "\n"
    lines = text.splitlines(keepends=True)
    node, end, column = yaml.compose(text, yaml.BaseLoader), len(lines), 0
    while isinstance(node, yaml.MappingNode):
        if node.flow_style:
            raise _NoPlace
        column = node.value[0][0].start_mark.column
        if not (found := [pair for pair in node.value if path and pair[0].value == path[0]]):
            break
        key, node = found[-1]
        path, column = path[1:], column + 2
        end = _end_of_block(lines, key.start_mark.line, key.start_mark.column)
    for name in reversed(path):
        entry = f"{name}:\n{textwrap.indent(entry, '  ')}"
    before = "".join(lines[:end])
    if before and not before.endswith("\n"):
        before += newline
    return before + textwrap.indent(entry, " " * column).replace("\n", newline) + "".join(lines[end:])


def _end_of_block(lines: list[str], key_line: int, key_column: int) -> int:
    """The number of the line after the last that is indented under a key."""
    end = key_line + 1
    for number, line in enumerate(lines[end:], end):
        if line.strip() and line.startswith(" " * (key_column + 1)):
            end = number + 1
        elif line.strip() and not line.lstrip().startswith("#"):
            break
    return end
