"""The #SBATCH lines of a user's script, read as sbatch reads them."""

from __future__ import annotations

import itertools
import re
import shlex
from collections import deque
from collections.abc import Container, Iterator
from typing import NamedTuple

from .block import FLAGS

_LONG_NAMES = {
    "A": "account",
    "a": "array",
    "B": "extra-node-info",
    "b": "begin",
    "C": "constraint",
    "c": "cpus-per-task",
    "D": "chdir",
    "d": "dependency",
    "e": "error",
    "F": "nodefile",
    "G": "gpus",
    "H": "hold",
    "i": "input",
    "J": "job-name",
    "k": "no-kill",
    "L": "licenses",
    "M": "clusters",
    "m": "distribution",
    "N": "nodes",
    "n": "ntasks",
    "O": "overcommit",
    "o": "output",
    "p": "partition",
    "Q": "quiet",
    "q": "qos",
    "S": "core-spec",
    "s": "oversubscribe",
    "t": "time",
    "v": "verbose",
    "W": "wait",
    "w": "nodelist",
    "x": "exclude",
}
_ABBREVIABLE = {*_LONG_NAMES.values(), "comment", "exclusive", "gres", "mem", "mem-per-cpu", "ntasks-per-node"}
_ALIASES = {"tasks-per-node": "ntasks-per-node"}
_DIRECTIVE = re.compile(r"#(?:SBATCH|SLURM)(.*)", re.DOTALL)


class _Option(NamedTuple):
    name: str
    value: str | bool
    words: list[str]


def header_of(script: str) -> list[str]:
    """The comments between the first line and the first command. sbatch looks no further."""
    return list(itertools.takewhile(lambda line: line.lstrip(" \t")[:1] in ("", "#"), script.split("\n")[1:]))


def is_foreign(line: str) -> bool:
    return line.startswith(("#PBS", "#BSUB"))


def options_of(header: list[str]) -> dict[str, str | bool]:
    options = (option for line in _first_component(header) for option in _parse(line))
    return {option.name: option.value for option in options if option.name}


def without(header: list[str], names: Container[str]) -> list[str]:
    """Take options out. A line that has none of them stays as it was typed."""
    own, lines = _first_component(header), []
    for line in own:
        options = list(_parse(line))
        kept = [word for option in options if option.name not in names for word in option.words]
        if not any(option.name in names for option in options):
            lines.append(line)
        elif kept:
            lines.append(f"#SBATCH {shlex.join(kept)}")
    return lines + header[len(own) :]


def _first_component(header: list[str]) -> list[str]:
    return list(itertools.takewhile(lambda line: _words(line) not in (["hetjob"], ["packjob"]), header))


def _words(line: str) -> list[str]:
    directive = _DIRECTIVE.match(line)
    try:
        return shlex.split(directive[1], comments=True) if directive else []
    except ValueError:  # An open quote. sbatch will say so.
        return []


def _parse(line: str) -> Iterator[_Option]:
    words = deque(_words(line))
    while words:
        word = words.popleft()
        if word.startswith("--"):
            typed, has_value, value = word[2:].partition("=")
            longer = [name for name in _ABBREVIABLE if name.startswith(typed)]
            name = longer[0] if len(longer) == 1 else _ALIASES.get(typed, typed)
        elif word.startswith("-"):
            name, has_value, value = _LONG_NAMES.get(word[1:2], ""), word[2:], word[2:]
        else:
            name, has_value, value = "", word, word
        if has_value:
            yield _Option(name, value, [word])
        # An option that is not known here may need no value. Any other takes the next word, whatever that is.
        elif name not in FLAGS and words and (name in _ABBREVIABLE or not words[0].startswith("-")):
            value = words.popleft()
            yield _Option(name, value, [word, value])
        else:
            yield _Option(name, True, [word])
