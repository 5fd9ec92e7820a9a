"""What the cluster has: hosts, queues, parallel environments and resources."""

from __future__ import annotations

import re

from ..batch.commands import Commands, user_name
from ..batch.qsub.options import Options, limit_in

# The load values that never change.
_FIXED = re.compile(r"arch|num_proc|\w+_total|m_(socket|core|thread|topology)")


def _queue_instances(commands: Commands, *selection: str) -> list[tuple[str, str, str]]:
    """Each one's queue, its host, and its XML."""
    shown = commands.ask_once("qstat", "-F", "h_rt", "-u", "nobody", *selection, "-xml")
    # One pattern for all of it would backtrack for minutes in a long reply that is cut short.
    entries = [each.rpartition("<Queue-List>")[2] for each in shown.split("</Queue-List>")[:-1]]
    names = [re.search(r"<name>([^@<]*)@([^<]*)</name>", entry) for entry in entries]
    return [(name[1], name[2], entry) for name, entry in zip(names, entries) if name]


def hosts_up(commands: Commands, *selection: str) -> set[str]:
    """Those with a queue that is not unknown, disabled or in error."""
    instances = _queue_instances(commands, *selection)
    return {host for _, host, entry in instances if not re.search(r"<state>\w*[udDEco]", entry)}


def queue_limits(commands: Commands) -> dict[str, str]:
    """The h_rt of each queue that has one. Where its hosts differ, the shortest."""
    limits: dict[str, float] = {}
    for queue, _, entry in _queue_instances(commands):
        for shown in re.findall(r'name="h_rt"[^>]*>([0-9:]+)<', entry):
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
