"""What the cluster has: hosts, queues, parallel environments and resources."""

from __future__ import annotations

import re

from ..batch.commands import Commands, user_name
from ..batch.qsub.options import Options, limit_in

# The load values that never change.
_FIXED = re.compile(r"arch|num_proc|\w+_total|m_(socket|core|thread|topology)")


def _queue_instances(commands: Commands, *selection: str) -> list[tuple[str, str, str]]:
    """Each one's queue, its host, and the rest of its XML."""
    shown = commands.ask_once("qstat", "-F", "h_rt", "-u", "nobody", *selection, "-xml")
    return re.findall(r"<Queue-List>.*?<name>([^@]*)@(.*?)</name>(.*?)</Queue-List>", shown, re.DOTALL)


def hosts_up(commands: Commands, *selection: str) -> set[str]:
    """Those with a queue that is not unknown, disabled or in error."""
    instances = _queue_instances(commands, *selection)
    return {host for _, host, rest in instances if not re.search(r"<state>\w*[udDEco]", rest)}


def queue_limits(commands: Commands) -> dict[str, str]:
    """The h_rt of each queue that has one. Where its hosts differ, the shortest."""
    limits: dict[str, float] = {}
    for queue, _, rest in _queue_instances(commands):
        for shown in re.findall(r'name="h_rt"[^>]*>([0-9:]+)<', rest):
            days = re.fullmatch(r"(?:([0-9]+):)?([0-9]+:[0-9]+:[0-9]+)", shown)
            limit = int(days[1] or 0) * 86400 + limit_in(days[2]) if days else limit_in(shown)
            limits[queue] = min(limit, limits.get(queue, limit))
    return {queue: f"{limit:.0f}" for queue, limit in limits.items()}


def look_up(commands: Commands, *argv: str) -> str:
    """For a command that also fails if it finds nothing, so that qmaster's silence would pass for that."""
    answer = commands.run(list(argv))
    if answer.exit_code != 0:
        commands.ask("qconf", "-sql")
        answer = commands.run(list(argv))  # qmaster may have only just come back.
    return answer.stdout


def usable_environments(commands: Commands, *selection: str) -> list[str]:
    """The parallel environments that a queue offers to this user."""
    qselect = ["qselect", "-U", user_name(), *selection, "-pe"]
    names = look_up(commands, "qconf", "-spl").split()
    return [name for name in names if "@" in look_up(commands, *qselect, name)]


def complexes(commands: Commands) -> dict[str, list[str]]:
    """By a resource's name and by its shortcut, its row of `qconf -sc`. The sixth word says if it is consumable."""
    rows = [line.split() for line in commands.ask_once("qconf", "-sc").splitlines()]
    return {name: row for row in rows if len(row) > 5 for name in row[:2]}


def without_load_values(commands: Commands, options: Options) -> Options:
    """For `qsub -w v`, which knows no value that hosts measure, such as mem_free, and so finds no host that has it."""
    kept = dict(options)
    for option in [option for option in options if option.startswith("-l ")]:
        row = complexes(commands).get(option[3:])
        if not row or row[5] != "NO" or _FIXED.fullmatch(row[0]) or row[0].startswith(("h_", "s_")):
            continue
        if re.search(rf"\b[gh][lL]:{re.escape(row[0])}=", commands.ask("qhost", "-F", row[0])):
            amount = kept.pop(option)
            if row[0] in ("mem_free", "swap_free", "virtual_free"):  # No more can be free than there is.
                kept[f"-l {row[0].replace('_free', '_total')}"] = amount
    return kept
