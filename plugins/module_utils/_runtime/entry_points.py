"""The command words of the runtime, most of which back ends and programs add."""

from __future__ import annotations

import importlib
from typing import Callable

from .._backends.registry import BACKENDS
from .._programs.registry import PROGRAMS


def entry_point_of(word: str) -> Callable[..., None] | None:
    folders = {f".._backends.{name}": backend.commands for name, backend in BACKENDS.items()}
    folders.update({f".._programs.{name}": program.commands for name, program in PROGRAMS.items()})
    folders[".._access"] = {"access": "serving:serve_on_node"}
    for folder, commands in folders.items():
        if word in commands:
            file, _, name = commands[word].partition(":")
            function: Callable[..., None] = getattr(importlib.import_module(f"{folder}.{file}", __package__), name)
            return function
    return None
