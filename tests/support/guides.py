"""Doing a guide of the manual, from its own text."""

import re
import subprocess

from .cluster import ROOT, make_folder
from .user import BIN

FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
_FILE_NAME = re.compile(r"(?:#!.*\n)?# ([\w/]+\.\w+)\n")
_COMMAND = re.compile(r"^\$ (.+)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
_VARYING = [
    r"\b[\d.]+ ?(s|ms|[KMG]iB)\b|\b\d+m\d\ds\b",  # Durations and sizes.
    r"\b\d+\.\d+\.\d+( at /\S+)?",  # Versions.
    r"[\d-]{5,} (at )?\d\d:[\d:]+",  # Dates.
    r"(?<!\S)/\S+(?=/\.config/|/project/)",  # What is above the reader's own folders.
]


def guide(name):
    return (ROOT / "docs/guides" / name).read_text()


def follow(user, text, varying=()):
    """Save each block that begins with a file's name, and run each command of a `console` block.

    A command must print what the text shows, but for what the patterns in `varying` match.
    In the text, `…` stands for any lines.
    """
    commands = 0
    for language, block in FENCED.findall(text):
        if named := _FILE_NAME.match(block):
            make_folder((user.folder / named[1]).parent)
            (user.folder / named[1]).write_text(block)
        for command, shown in _COMMAND.findall(block) if language == "console" else []:
            result = _run(user, command)
            report = f"$ {command}\n{result.stdout}\nThe text shows:\n{shown}"
            assert matches(shown, result.stdout, varying), report
            assert result.returncode == bool(re.search(r"\) failed\b", shown)), report
            commands += 1
    assert commands == len(re.findall(r"^\$ ", text, re.MULTILINE)) > 0


def matches(shown, printed, varying=()):
    def plain(text):  # Columns and Ansible's banners are as wide as their contents and the terminal make them.
        text = re.sub("|".join([*varying, *_VARYING]), "", text)
        return "".join(f"{' '.join(line.rstrip('* ').split())}\n" for line in text.splitlines() if line.strip())

    return bool(re.fullmatch("(?:.*\n)*".join(map(re.escape, plain(shown).split("…\n"))), plain(printed)))


def _run(user, command):
    return subprocess.run(
        ["bash", "-c", command],
        cwd=user.folder,
        env=user.environment | {"PATH": f"{BIN}:{user.environment['PATH']}"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
