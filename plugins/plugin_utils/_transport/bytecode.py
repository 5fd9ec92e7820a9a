"""Ansible compiles a collection's files anew in every run. For ours, that adds half to Ansible's own start."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location

_PLUGINS = __name__.rpartition(".plugin_utils.")[0]
_OURS = (f"{_PLUGINS}.module_utils.", f"{_PLUGINS}.plugin_utils.")


class _Finder:
    @staticmethod
    def find_spec(name: str, folders: Sequence[str] | None, _target: object = None) -> ModuleSpec | None:
        if not (name.startswith(_OURS) and folders):
            return None
        file = os.path.join(next(iter(folders)), f"{name.rpartition('.')[2]}.py")
        return spec_from_file_location(name, file) if os.path.isfile(file) else None


def use_cached_bytecode() -> None:
    """Leave the files of module_utils and plugin_utils to Python's own loader. Ansible still finds their folders."""
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
