"""Which slots could run a job. HTCondor takes one that none can, and leaves it idle for ever."""

from __future__ import annotations

import re

from ..base import Refused
from ..batch.commands import Commands

_WHOLE_SLOTS = 'SlotType =!= "Dynamic"'
_SIZES = {"request_cpus": "TotalSlotCpus", "request_memory": "TotalSlotMemory", "request_gpus": "TotalSlotGPUs"}


def machines(commands: Commands, *conditions: str) -> list[str]:
    constraint = " && ".join(f"({each})" for each in (_WHOLE_SLOTS, *conditions))
    return commands.ask_once("condor_status", "-constraint", constraint, "-af", "Machine").splitlines()


def places_for(commands: Commands, asked: dict[str, str], is_gang: bool) -> list[str]:
    """The machine of each slot that would do if it were free. Raises Refused if the pool has slots, but none such."""
    domain = commands.ask_once("condor_config_val", "FILESYSTEM_DOMAIN").strip()
    lacks = {
        f'FileSystemDomain == "{domain}"': f"shares a file system with this host (FileSystemDomain {domain}). jobyard "
        "needs one, for jobyard_home and JOB_DIR. If there is one, the administrator can set FILESYSTEM_DOMAIN"
    }
    if is_gang:
        lacks["DedicatedScheduler =!= undefined"] = "takes jobs of several nodes, which need a dedicated scheduler"
    for name, attribute in _SIZES.items():
        if asked.get(name, "").isdecimal() and int(asked[name]):
            lacks[f"{attribute} >= {asked[name]}"] = f"is large enough for {name} = {asked[name]}"
    # Those that depend on the job cannot be judged here.
    requirements = re.sub(r"(?i)\bTARGET\.", "", asked.get("requirements", ""))
    if requirements and not re.search(r"(?i)\bMY\.|\$|\bRequest", requirements):
        lacks[f"({requirements}) =?= true"] = f"meets the requirements {asked['requirements']}"
    found = machines(commands, *lacks)
    if not found and machines(commands):  # A collector that has just started knows of no slot.
        conditions = list(lacks)
        first = next(each for end, each in enumerate(conditions, 1) if not machines(commands, *conditions[:end]))
        raise Refused(f"HTCondor would never start the job: no slot of the pool {lacks[first]}.")
    return found


def has_divisible_slots(commands: Commands) -> bool:
    """Whether a slot for jobs of several nodes can be split, and so may hold more than one of them."""
    return bool(machines(commands, "DedicatedScheduler =!= undefined", 'SlotType == "Partitionable"'))
