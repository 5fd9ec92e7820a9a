"""Whether a process handles a signal, or would die of it."""

from __future__ import annotations

import contextlib
import os
import re
import signal
from collections.abc import Iterator
from pathlib import Path

from .._machine import processes

_SCRIPT_FDS = {"bash": "fd/255", "dash": "fd/10"}  # Where each keeps its script file open.
_QUOTED = rb"""'[^']*'|"(?:\\.|[^"\\])*"|\\."""
# Comments and quoted text are matched only to be passed over.
_TRAP = re.compile(
    rb"""(?<![\w./-])trap +(?:-- +)?(?!-)(?:%s|[^\s'"\\;])+((?:[ \t\w'"]|\\\n)+)|(?<!\S)#[^\n]*|%s"""
    % (_QUOTED, _QUOTED),
    re.DOTALL,
)
_SOURCED = re.compile(rb"(?<![^\s;&|({])(?:source|\.)[ \t]+((?:\$\([^\n]*?\)|[^\s;&|])+)")


def handles(pid: int, number: int) -> bool:
    caught = re.search(rb"^SigCgt:\s*(\w+)", processes.read_proc(pid, "status"), re.MULTILINE)
    mask = int(caught[1], 16) if caught else 0
    if not mask >> (number - 1) & 1:
        return False
    # Shells catch INT, and a bash with an EXIT trap every fatal signal, only to die of it. Then the script alone tells.
    script_fd = _SCRIPT_FDS.get(os.path.basename(processes.link_of(pid, "exe")))
    if not script_fd or not (number == signal.SIGINT or mask >> (signal.SIGVTALRM - 1) & 1):
        return True
    scripts = processes.read_proc(pid, "cmdline").split(b"\0")
    if os.path.isfile(f"/proc/{pid}/{script_fd}"):
        scripts.append(processes.read_proc(pid, script_fd))
    sourced = [text for script in scripts for text in _sourced_by(script, pid, script_fd)]
    return any(sets_trap(script, number) for script in [*scripts, *sourced])


def _sourced_by(script: bytes, pid: int, script_fd: str) -> Iterator[bytes]:
    """The files that it reads in. A path that the shell works out, as by `dirname $0`, is sought beside the script."""
    variables = dict(entry.partition(b"=")[::2] for entry in processes.read_proc(pid, "environ").split(b"\0"))
    beside = os.path.dirname(processes.link_of(pid, script_fd) or f"/proc/{pid}/")
    for word in _SOURCED.findall(script):
        plain = re.sub(rb"^~", b"$HOME", word.translate(None, b"\"'"))
        path = os.fsdecode(re.sub(rb"\$\{?(\w+)\}?", lambda match: variables.get(match[1], match[0]), plain))
        for file in (Path(f"/proc/{pid}/cwd", path), Path(beside, os.path.basename(path))):
            with contextlib.suppress(OSError):
                if file.is_file():
                    yield file.read_bytes()
                    break


def sets_trap(script: bytes, number: int) -> bool:
    """Say whether a shell script traps a signal itself, and not in a comment or in text for another shell."""
    names = [each.name.encode() for each in signal.Signals if each == number]
    spellings = {*names, *(name[3:] for name in names), b"%d" % number}
    return any(spellings.intersection(re.findall(rb"\w+", names.upper())) for names in _TRAP.findall(script))
