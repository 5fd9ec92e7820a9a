"""Where a number was typed. Before 2.19 Ansible knows that only of the key above it, so the file is read again."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache

import yaml

_Position = tuple[str, int, int]  # As Ansible's `ansible_pos`: the file, and the line and column from 1.


class _Int(int):
    ansible_pos: _Position


class _Float(float):
    ansible_pos: _Position


def marked(value: object, text_of: Callable[[str], str]) -> object:
    """A copy whose numbers have `ansible_pos`, as Ansible's texts do."""

    def mark(value: object, key: object, indices: tuple[int, ...]) -> object:
        if isinstance(value, Mapping):
            return {name: mark(each, name, ()) for name, each in value.items()}
        if isinstance(value, list):
            return [mark(each, key, (*indices, index)) for index, each in enumerate(value)]
        path, line, column = getattr(key, "ansible_pos", ("", 0, 0))
        if not path or not isinstance(value, int | float):
            return value
        node = _values_by_key_position(text_of(path)).get((line, column))
        for index in indices:  # A template may have made the list, and then it is not in the file.
            node = node.value[index] if isinstance(node, yaml.SequenceNode) and index < len(node.value) else None
        if node is None:
            return value
        number = _Int(value) if isinstance(value, int) else _Float(value)
        number.ansible_pos = (path, *_start_of(node))
        return number

    return mark(value, None, ())


@lru_cache(maxsize=16)  # Each host of an inventory asks about the same files.
def _values_by_key_position(text: str) -> dict[tuple[int, int], yaml.Node]:
    try:
        pending = [yaml.compose(text, yaml.BaseLoader)]
    except yaml.YAMLError:  # It has been edited since Ansible read it.
        return {}
    found: dict[tuple[int, int], yaml.Node] = {}
    seen = set()
    while pending:
        node = pending.pop()
        if id(node) in seen:  # An alias.
            continue
        seen.add(id(node))
        if isinstance(node, yaml.SequenceNode):
            pending += node.value
        elif isinstance(node, yaml.MappingNode):
            found |= {_start_of(key): value for key, value in node.value}
            pending += [value for _, value in node.value]
    return found


def _start_of(node: yaml.Node) -> tuple[int, int]:
    return node.start_mark.line + 1, node.start_mark.column + 1
