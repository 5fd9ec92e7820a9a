"""The `htcondor` block: commands of a submit file."""

from __future__ import annotations

import re
from typing import Any

from ..._job.kinds import SCALARS, Block, FieldError, Kind, mapping, text, within

# The commands that jobyard sets, or whose effect would not reach the program, each with what to do instead.
_OWN = {
    r"executable|arguments|args|shell": "Give the command as run.",
    r"environment|env|getenv": "Use env or secrets.",
    r"input|output|error": "Redirect it in run. jobyard keeps the log.",
    r"initial_?dir|iwd": "Use chdir.",
    r"universe|machine_count|node_count": "Use nodes.",
    r"(container|docker)_image": "Use image.",
    r"queue|max_materialize|max_idle": "Use matrix and parallel.",
    r"max_retries|retry_until|on_exit_remove|(checkpoint|success)_exit_code": "Use retry.",
    r"(should_|when_to_)?transfer_\w+": "The job uses the shared file system. Ship files with workdir.",
    r"\w*kill_sig|job_max_vacate_time": "The program gets TERM, and the time that jobyard_timeouts.stop gives it.",
    r"if|elif|else|endif|include|use|warning|(\+|my\.)jobyardtag": "Remove it.",
}


def _value(value: Any) -> str:
    line = str(value).lower() if isinstance(value, bool) else text(value).strip()
    if re.search(r"[\r\n]|\\$", line):
        raise ValueError("must be one line, and not end in a backslash.")
    return line


def _commands(given: Any) -> dict[str, str]:
    commands = {}
    for key, value in mapping(given).items():
        name = str(key)
        if not re.fullmatch(r"\+?[A-Za-z_][\w.]*", name):
            raise FieldError("is not a command of a submit file, such as requirements or +JobFlavour.", (key,))
        for pattern, instead in _OWN.items():
            if re.fullmatch(pattern, name, re.IGNORECASE):
                raise FieldError(f"this command cannot be passed on. {instead}", (key,))
        # HTCondor ignores case, and the job's commands must meet the inventory's. An attribute keeps its spelling.
        commands[name if re.search(r"[+.]", name) else name.lower()] = within(key, _value, value)
    return commands


_KIND = Kind(_commands, "dict", schema={"type": ("object",), "additionalProperties": {"type": SCALARS}})
BLOCK = Block(
    _KIND,
    _KIND,
    "Commands of a submit file, such as C(requirements), C(accounting_group) or C(+JobFlavour), with their values in "
    "HTCondor's own syntax. Only HTCondor reads the block.",
    fingerprint_keys=(),  # They only say where and when.
)
