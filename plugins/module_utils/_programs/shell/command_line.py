"""What runs, as argv."""

from __future__ import annotations

import contextlib
import os
import resource
import shlex
from pathlib import Path
from typing import NamedTuple

# The trap covers a setup that calls exit, and the last command one that sets a trap of its own.
# A function is left out if no program could start with it in its environment, or if each bash would complain of it.
_REPORT = """\
__jobyard_report() {{
    {{ set +x -f; }} 2>/dev/null
    local IFS=$'\\n' __jobyard_name __jobyard_body
    for __jobyard_name in $(compgen -A function -X '__jobyard*'); do
        __jobyard_body=$(declare -f -- "$__jobyard_name")
        shopt -q extglob && [[ $__jobyard_body == *[?*+@!]'('* ]] && continue
        ((${{#__jobyard_body}} > 100000)) || export -f -- "$__jobyard_name" 2>/dev/null || :
    done
    __jobyard_umask=$(builtin umask) __jobyard_limits=$(</proc/$$/limits) __jobyard_folder=$(builtin pwd) \\
        command -p env -0 >&{fd}
}}
trap __jobyard_report EXIT
"""
# On one line, so that bash's messages count a script's lines from 1.
_SETUP = 'eval "$1"; for __jobyard_script in "${@:2}"; do set --; eval "$__jobyard_script"; done; __jobyard_report'


class State(NamedTuple):
    """What a setup leaves to the program, besides variables and functions."""

    folder: Path
    umask: int
    limits: dict[int, tuple[int, int]]

    def apply_limits(self) -> None:
        os.umask(self.umask)
        for kind, limits in self.limits.items():
            resource.setrlimit(kind, limits)


def bash(script: str) -> list[str]:
    # Without --norc, a bash that takes itself for sshd's child reads ~/.bashrc.
    return ["bash", "--norc", "-e", "-o", "pipefail", "-c", script]


def command(run: str | list[str]) -> list[str]:
    return bash(run) if isinstance(run, str) else run


def outliving(argv: list[str], signal_name: str) -> list[str]:
    """A `bash` that leaves a signal to its commands. If it died of it, they would be stopped while they save."""
    return [*argv[:-1], f"trap : {shlex.quote(signal_name)}; {argv[-1]}"]


def why_not_started(program: str, folder: Path, error: OSError) -> str:
    """The kernel says the same of a missing interpreter as of a missing script."""
    if isinstance(error, FileNotFoundError) and "/" in program:
        with contextlib.suppress(OSError), open(folder / program, "rb") as file:
            line = file.readline(256)
            if line.startswith(b"#!"):
                interpreter = os.fsdecode(line[2:].strip(b" \t\n").replace(b"\t", b" ").partition(b" ")[0])
                return f"The interpreter {interpreter!r} is not on this node. Change the #! line of the script."
    if isinstance(error, FileNotFoundError) and " " in program and error.filename != os.fspath(folder):
        return f"{program}: {error.strerror}. A list is one program and its arguments; for commands, write run: |"
    return f"{os.fsdecode(error.filename or program)}: {error.strerror}"


def setup(scripts: list[str], report_fd: int) -> list[str]:
    """Run scripts in one bash, which then writes its state to a file descriptor."""
    return [*bash(_SETUP), "setup", _REPORT.format(fd=report_fd), *scripts]


def reported(report: bytes) -> tuple[dict[bytes, bytes], State]:
    pairs = (entry.partition(b"=") for entry in report.split(b"\0") if entry)
    given = {name: value for name, _, value in pairs if name not in (b"_", b"SHLVL", b"PWD", b"OLDPWD")}
    folder, umask = Path(os.fsdecode(given[b"__jobyard_folder"])), int(given[b"__jobyard_umask"], 8)
    environment = {name: value for name, value in given.items() if b"__jobyard_" not in name}
    return environment, State(folder, umask, _changed_limits(given[b"__jobyard_limits"]))


def _changed_limits(table: bytes) -> dict[int, tuple[int, int]]:
    """The kernel's table has a heading, and then a row for each limit in the order of their numbers."""
    heading, *rows = table.splitlines()
    changed = {}
    for kind, row in enumerate(rows):
        words = row[heading.index(b"Soft") :].split()[:2]
        soft, hard = (resource.RLIM_INFINITY if word == b"unlimited" else int(word) for word in words)
        if (soft, hard) != resource.getrlimit(kind):
            changed[kind] = soft, hard
    return changed
