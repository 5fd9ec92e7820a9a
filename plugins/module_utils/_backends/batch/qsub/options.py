"""qsub's options, as a block or a script's directives give them. POSIX has set their form, and the commonest ones."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import ClassVar, Dict, List, NamedTuple

from ...._job.typed import TypedDict
from ...base import Refused

# By option, its values. Each resource is an option of its own, as in "-l mem".
Options = Dict[str, List[str]]


class QsubBlock(TypedDict, total=False):
    script: str
    args: list[str]
    queue: str
    project: str
    resources: dict[str, str]
    options: list[str]


class Layers(NamedTuple):
    """The options that a job's fields outrank, and those that outrank its fields."""

    below: Options
    above: Options

    def around(self, of_fields: Options) -> Options:
        return {**self.below, **of_fields, **self.above}


class Syntax:
    """How one scheduler's qsub reads its options. It extends the tables by its own."""

    name: str  # Of its block.
    prefix: str  # Of a script's directives.
    array: str  # The option that makes an array.
    limit: str  # The resource that limits a job's time.
    joined: str  # The value of -j that sends errors to the output's file.
    flags: tuple[str, ...] = ("-h", "-V")  # They take no value.
    lists: tuple[str, ...] = ("-M", "-v")  # Given twice, they add up.
    passed_over: tuple[str, ...] = ("-N", "-V", "-C")  # jobyard sets them itself, or does what they ask for anyway.
    refused: tuple[str, ...] = ()
    first_submission_only: tuple[str, ...] = ("-h", "-a")
    # Those that only a script may have, each with the mend.
    for_scripts: ClassVar[Mapping[str, str]] = dict.fromkeys(("-o", "-e"), "Redirect it there.")
    # Those that change what a job computes, and so cannot be in its block, each with the field to use.
    for_fields: ClassVar[Mapping[str, str]] = {"-v": "env"}

    def directives(self, script: str) -> list[str]:
        """What follows the prefix, on any line."""
        return re.findall(rf"^{re.escape(self.prefix)}(.*)", script, re.MULTILINE)

    def of_script(self, script: str) -> Options:
        try:
            lines = [shlex.split(line, comments=True) for line in self.directives(script)]
        except ValueError:
            problem = f"one of its {self.prefix} lines has a quote that is not closed."
            raise Refused(f"{self.name}.script: {problem}") from None
        return self.parse([word for line in lines for word in line])

    def of_block(self, block: QsubBlock) -> Options:
        options = self.parse(block.get("options", []))
        options.update({f"-l {name}": [value] for name, value in block.get("resources", {}).items()})
        named = {"-q": block.get("queue"), "-P": block.get("project")}
        return {**options, **{option: [value] for option, value in named.items() if value}}

    def parse(self, words: list[str]) -> Options:
        options: Options = {}
        for option, values in self.split(words):
            if option == "-l":
                pairs = (each.partition("=") for each in re.split(r"[,\s]+", values[0]) if each)
                options.update({f"-l {name}": [value or "TRUE"] for name, _, value in pairs})
            elif option in self.lists:
                options[option] = [",".join([*options.get(option, []), *values])]
            elif option not in self.passed_over:
                options[option] = values
        return options

    def split(self, words: list[str]) -> Iterator[tuple[str, list[str]]]:
        """Each option, with its values."""
        at = 0
        while at < len(words):
            option, at = words[at], at + 1
            count = self.value_count(option, words[at : at + 1])
            values, at = words[at : at + count], at + count
            if option in self.refused:
                raise Refused(f"{self.name}: qsub's {option} cannot be passed on. Remove it.")
            if not option.startswith("-") or len(values) < count:
                raise Refused(f'{self.name}: "{option}" is not an option of qsub with its value. Give each as a word.')
            yield option, values

    def value_count(self, option: str, following: list[str]) -> int:
        """`following` holds the next word, if there is one."""
        return 0 if option in self.flags else 1

    def limit_of(self, options: Options) -> float:
        return limit_in(options.get(f"-l {self.limit}", [""])[0])


def as_words(options: Options) -> list[str]:
    words = []
    for option, values in options.items():
        words += ["-l", f"{option[3:]}={values[0]}"] if option.startswith("-l ") else [option, *values]
    return words


def limit_in(text: str) -> float:
    """Read a time limit, which is seconds or H:M:S with any part left out. Infinite for anything else."""
    if not re.fullmatch(r"[0-9]{1,18}|[0-9]{0,18}:[0-9]{0,18}:[0-9]{0,18}", text):
        return math.inf
    return sum(int(part or 0) * scale for part, scale in zip(reversed(text.split(":")), (1, 60, 3600)))
