"""The zipapp's entry point. Each command imports only what it needs, since start-up is most of its cost."""

from __future__ import annotations

import gc
import sys

from .entry_points import entry_point_of


def main() -> None:
    command, *arguments = sys.argv[1:]
    gc.disable()  # Importing makes many objects and little garbage.
    entry_point = entry_point_of(command) or sys.exit(f"jobyard's runtime has no command {command}.")
    gc.freeze()
    gc.enable()
    entry_point(*arguments)
