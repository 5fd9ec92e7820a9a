"""What a node is, so that its figures can be compared with those of another."""

from __future__ import annotations

import os
import re

from .._job.types import Machine, MachineGroup
from .._machine import processes


def this_machine() -> Machine:
    with open("/proc/cpuinfo", errors="replace", encoding="ascii") as file:
        model = re.search(r"^(?:model name|cpu)\s*: *(.+)", file.read(2048), re.MULTILINE)
    system = os.uname()
    return {
        "cpu": model[1].strip() if model else system.machine,
        "cpus": len(os.sched_getaffinity(0)),
        "memory_bytes": processes.physical_memory(),
        "system": f"{system.sysname} {system.release} {system.machine}",
    }


def grouped(hosts: list[str], by_node: dict[int, Machine]) -> list[MachineGroup]:
    """Each kind of machine once, with its hosts."""
    groups: dict[tuple[object, ...], MachineGroup] = {}
    for node, machine in sorted(by_node.items()):
        group = groups.setdefault(tuple(machine.values()), {"hosts": [], **machine})
        if hosts[node] not in group["hosts"]:
            group["hosts"].append(hosts[node])
    return list(groups.values())
