"""Changing a job's fields with KEY=VALUE, as `--set` does."""

from __future__ import annotations

import copy
from typing import Any

from ...module_utils._job import fields
from ...module_utils._job.blocks import BLOCKS
from ...module_utils._job.errors import InvalidJob
from .document import Document, KeyPath, refusal


def with_settings(given: Any, settings: list[str]) -> tuple[Any, list[KeyPath]]:
    changed = copy.deepcopy(given)
    paths: list[KeyPath] = []
    for setting in settings if isinstance(changed, dict) else []:
        key, has_value, value = setting.partition("=")
        if not has_value or not key:
            raise InvalidJob(f'--set "{setting}": write KEY=VALUE, such as resources.memory=64G.')
        *parents, last = key.split(".", 2 if key.partition(".")[0] in BLOCKS else 1)
        holder = changed
        for parent in parents:
            if isinstance(holder.get(parent), list) and holder[parent]:
                raise InvalidJob(f"--set {key}: {parent} is a list, which has no keys. Set all of it, as [a, b].")
            if holder is changed and parent == "metrics" and isinstance(holder.get(parent), str):
                holder[parent] = {"file": holder[parent]}
            if not isinstance(holder.get(parent), dict):
                holder[parent] = {}
            holder = holder[parent]
        holder[last] = _setting_value(key, value)
        paths.append((*parents, last))
    return changed, paths


def _setting_value(key: str, value: str) -> Any:
    name, _, subkey = key.partition(".")
    field = fields.FIELDS.get(name)
    if field and subkey:
        field = (field.kind.fields or {}).get(subkey)
    # A command line may begin with a bracket too, but then a space follows it.
    is_list = name in BLOCKS and subkey in BLOCKS[name].list_keys
    is_nested = is_list or name == "matrix" or (field and field.kind.ansible_type != "str")
    is_yaml = is_nested and value.startswith(("[", "{"))
    is_shell = key == "run" and value.startswith(("[ ", "[[ ", "{"))
    if not is_yaml or is_shell:
        return value
    document = Document(value, f"--set {key}")
    if document.problems:
        raise refusal(document.problems)
    return document.values[0]
