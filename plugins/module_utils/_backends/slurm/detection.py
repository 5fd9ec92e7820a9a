"""Whether a host submits to Slurm, and the partitions and accounts that its user has there."""

from __future__ import annotations

import re
import shutil
from typing import NamedTuple

from ..._job.errors import Unreachable
from ..._job.messages import Choice, Detection
from ..._job.types import Site
from .commands import Commands

_TIMEOUT = 20
# The commands are installed, as on many a workstation, but belong to no cluster.
_NO_CLUSTER = "Could not establish a configuration"
_GPUS = re.compile(r"(?:^|,)gpu:(?:([^:,(]+):)?(?:no_consume:)?([0-9]+)(?![^,(])")


class Partition(NamedTuple):
    is_default: bool
    time_limit: str
    nodes: int
    gpus: list[str]  # What its nodes have, as in "4 a100".

    def summary(self) -> str:
        limit = "no time limit" if self.time_limit == "infinite" else f"up to {self.time_limit}"
        gpus = f"{' or '.join(self.gpus)} GPUs per node" if self.gpus else "no GPUs"
        return ", ".join([f"{self.nodes} node{'' if self.nodes == 1 else 's'}", gpus, limit])


def detect(site: Site, user: str) -> Detection | None:
    commands = Commands(site)
    if not shutil.which("sbatch", path=commands.environment.get("PATH")):
        return None
    try:
        listing = commands.run(["sinfo", "--noheader", "--exact", "--format=partition|%P|%a|%l|%D|%G"], _TIMEOUT)
    except Unreachable as error:
        return {"summary": f"Slurm, but {error}", "choices": []}
    if _NO_CLUSTER in listing.stderr:
        return None
    if listing.exit_code != 0:  # It is a login node all the same, and no job should run on it.
        return {"summary": f"Slurm, which does not answer: {listing.words.splitlines()[-1]}", "choices": []}
    partitions = partitions_in(listing.stdout)
    partition: Choice = {
        "key": "partition",
        "options": {name: each.summary() for name, each in partitions.items()},
        "default": next((name for name, each in partitions.items() if each.is_default), None),
    }
    version = commands.ask("sinfo", "--version", timeout=_TIMEOUT).split()[-1]
    return {"summary": f"Slurm {version}", "choices": [partition, _account(commands, user)]}


def partitions_in(listing: str) -> dict[str, Partition]:
    """Those that are up. sinfo gives one a line for each kind of node."""
    partitions: dict[str, Partition] = {}
    for typed, limit, count, gres in re.findall(r"^partition\|(\S+?)\|up\|(\S+?)\|([0-9]+)\|(.*)", listing, re.M):
        name = typed.rstrip("*")
        before = partitions.get(name, Partition(typed != name, limit, 0, []))
        gpus = [f"{number} {kind}".strip() for kind, number in _GPUS.findall(gres.strip())]
        partitions[name] = before._replace(nodes=before.nodes + int(count), gpus=[*dict.fromkeys(before.gpus + gpus)])
    return partitions


def _account(commands: Commands, user: str) -> Choice:
    def listed(*query: str) -> list[str]:
        return commands.ask("sacctmgr", "--noheader", "--parsable2", "show", *query, timeout=_TIMEOUT).split()

    try:
        whose = [f"user={user}", f"cluster={commands.cluster_name()}"]
        accounts = sorted(listed("associations", *whose, "format=account"))
        default = next(iter(listed("user", *whose, "format=defaultaccount")), None)
    except Unreachable:  # Many a small cluster keeps no accounts.
        return {"key": "account", "options": {}, "default": None}
    # A site's submit filter may want the account to be named, although Slurm has a default.
    trial = commands.run(["sbatch", "--test-only"], _TIMEOUT, script="#!/bin/bash\n")
    is_wanted = trial.exit_code != 0 and re.search("account|project", trial.words, re.IGNORECASE)
    has_default = default in accounts and not is_wanted
    return {"key": "account", "options": dict.fromkeys(accounts, ""), "default": default if has_default else None}
