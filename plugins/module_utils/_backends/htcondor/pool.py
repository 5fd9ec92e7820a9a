"""Which slots could run a job. HTCondor takes one that none can, and leaves it idle for ever."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..base import Refused
from ..batch.commands import Commands, Silence

_LATE_UPDATE = 5
_WHOLE_SLOTS = 'SlotType =!= "Dynamic"'
_SIZES = {
    "request_cpus": "TotalSlotCpus",
    "request_memory": "TotalSlotMemory",
    "request_disk": "TotalSlotDisk",
    "request_gpus": "TotalSlotGPUs",
}
# What a slot has to offer now, and what that would be if it were free.
_WHEN_FREE = {name[len("request_") :]: attribute for name, attribute in _SIZES.items()}
_CHANGING = re.compile(r"state|activity|\w*loadavg|\w+idle|(my)?currenttime|clock(min|day)|time")


def machines(commands: Commands, *conditions: str, also: Iterable[str] = ()) -> list[str]:
    """A line for each slot: its machine, and the attributes in `also`."""
    constraint = " && ".join(f"({each})" for each in (_WHOLE_SLOTS, *conditions))
    return commands.ask_once("condor_status", "-constraint", constraint, "-af", "Machine", *also).splitlines()


def seconds_until_known(commands: Commands) -> int:
    """A collector that has just started learns of each slot only with that slot's next update."""
    interval = commands.ask_once("condor_config_val", "UPDATE_INTERVAL").strip()  # An expression, such as 5 * 60.
    left = commands.ask_once("condor_status", "-collector", "-af", f"({interval}) + {_LATE_UPDATE} - StatsLifetime")
    # One that does not tell its age must not hold jobs up for ever.
    return int(left.strip()) if left.strip().isdecimal() else 0


def require_all_slots_known(commands: Commands) -> None:
    if seconds := seconds_until_known(commands):
        raise Silence(f"HTCondor has just started, and may not know all its slots yet. Try again in {seconds} s.")


def places_for(commands: Commands, asked: dict[str, str], job: dict[str, str], is_gang: bool) -> list[str]:
    """The machine of each node that an idle pool could hold. Raises Refused if the pool has slots, but none fits."""
    domain = commands.ask_once("condor_config_val", "FILESYSTEM_DOMAIN").strip()
    lacks = {
        f'FileSystemDomain == "{domain}"': f"shares a file system with this host (FileSystemDomain {domain}). jobyard "
        "needs one, for jobyard_home and JOB_DIR. If there is one, the administrator can set FILESYSTEM_DOMAIN"
    }
    if is_gang:
        lacks["DedicatedScheduler =!= undefined"] = "takes jobs of several nodes, which need a dedicated scheduler"
    sizes = {}
    for name, attribute in _SIZES.items():
        size = job.get(name.replace("_", ""), "")
        if size.isdecimal() and int(size):
            sizes[attribute] = int(size)
            lacks[f"{attribute} >= {size}"] = f"is large enough for {name} = {asked.get(name, size)}"
    requirements = for_a_free_slot(asked.get("requirements", ""), job)
    if requirements:
        lacks[f"({requirements}) =?= true"] = f"meets the requirements {asked['requirements']}"
    found = machines(commands, *lacks, also=["SlotType", *sizes])
    if not found and machines(commands):  # A collector that has just started knows of no slot.
        require_all_slots_known(commands)
        conditions = list(lacks)
        for end, condition in enumerate(conditions, 1):
            if not machines(commands, *conditions[:end]):
                raise Refused(f"HTCondor would never start the job: no slot of the pool {lacks[condition]}.")
        raise Silence("HTCondor's slots have just changed. Try again.")
    with commands.reading("condor_status"):
        return [machine for slot in found for machine in places_in(slot, sizes.values())]


def places_in(slot: str, sizes: Iterable[int]) -> list[str]:
    """`slot` is its machine, its type and what it has of each size. Only a partitionable one holds several nodes."""
    machine, kind, *totals = slot.split()
    shares = [int(float(total) // size) for total, size in zip(totals, sizes)]
    return [machine] * (min(shares, default=1) if kind == "Partitionable" else 1)


def for_a_free_slot(requirements: str, job: dict[str, str]) -> str:
    """As a condition on a slot alone. Empty if they cannot be judged so, as they depend on the job or the moment."""
    parts = re.split(r'("(?:\\.|[^"\\])*"|[A-Za-z_][\w.]*)', requirements)
    for index in range(1, len(parts), 2):
        scope, _, name = parts[index].lower().rpartition(".")
        if parts[index].startswith('"'):
            continue
        if scope == "my" or (not scope and name in job) or _CHANGING.fullmatch(name):
            return ""
        if scope in ("", "target"):
            parts[index] = _WHEN_FREE.get(name, name)
    return "" if "$" in requirements else "".join(parts)
