"""Letting threads use lookups and filters at once. Ansible would give one what another is still loading."""

from __future__ import annotations

import functools
import signal
import threading
from collections.abc import Callable
from typing import Any

from ansible.plugins.loader import Jinja2Loader, PluginLoader

# A session interrupts a slow template by it. Ansible would keep what it had half loaded then.
ABANDON_SIGNAL = signal.SIGUSR2
_LOCK = threading.RLock()


def _undisturbed(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [])
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, [ABANDON_SIGNAL])
            with _LOCK:
                return method(*arguments, **options)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    return call


@functools.cache
def serialize_plugin_loading() -> None:
    """From now on, only one of this process's threads at a time loads a plugin's file, or lists filters and tests."""
    PluginLoader._load_module_source = _undisturbed(PluginLoader._load_module_source)
    Jinja2Loader._ensure_non_collection_wrappers = _undisturbed(Jinja2Loader._ensure_non_collection_wrappers)
