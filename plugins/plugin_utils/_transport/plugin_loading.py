"""Letting threads use lookups and filters at once. Ansible would give one a module that another is still loading."""

from __future__ import annotations

import functools
import threading
from typing import Any

from ansible.plugins.loader import PluginLoader


@functools.cache
def load_in_turn() -> None:
    """From now on, for this process."""
    load, turn = PluginLoader._load_module_source, threading.RLock()

    def load_alone(*arguments: Any, **options: Any) -> Any:
        with turn:
            return load(*arguments, **options)

    PluginLoader._load_module_source = load_alone
