"""Letting threads use lookups and filters at once. Ansible would give one what another is still loading."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any

from ansible.plugins.loader import Jinja2Loader, PluginLoader

_LOCK = threading.RLock()


def _locked(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        with _LOCK:
            return method(*arguments, **options)

    return call


@functools.cache
def serialize_plugin_loading() -> None:
    """From now on, only one of this process's threads at a time loads a plugin's file, or lists filters and tests."""
    PluginLoader._load_module_source = _locked(PluginLoader._load_module_source)
    Jinja2Loader._ensure_non_collection_wrappers = _locked(Jinja2Loader._ensure_non_collection_wrappers)
