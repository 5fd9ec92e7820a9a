"""What a node is, so that its figures can be compared with those of another."""

from __future__ import annotations

import os
import re
from typing import Any

from .._machine import processes


def this_machine() -> dict[str, Any]:
    with open("/proc/cpuinfo", errors="replace", encoding="ascii") as file:
        model = re.search(r"^(?:model name|cpu)\s*: *(.+)", file.read(2048), re.MULTILINE)
    system = os.uname()
    return {
        "cpu": model[1].strip() if model else system.machine,
        "cpus": len(os.sched_getaffinity(0)),
        "memory_bytes": processes.physical_memory(),
        "system": f"{system.sysname} {system.release} {system.machine}",
    }


def grouped(hosts: list[str], by_node: dict[int, dict[str, Any]]) -> list[dict[str, Any]]:
    """Each kind of machine once, with its hosts."""
    kinds: dict[tuple[Any, ...], dict[str, None]] = {}
    for node, machine in sorted(by_node.items()):
        kinds.setdefault(tuple(machine.items()), {})[hosts[node]] = None
    return [{"hosts": list(names), **dict(kind)} for kind, names in kinds.items()]
