"""qsub's options, as a block or a script's #$ lines give them."""

from __future__ import annotations

import re
import shlex
from typing import Dict, List

from ..._job.typed import TypedDict
from ..base import Refused

# By option, its values. Each hard resource is an option of its own, as in "-l h_rt".
Options = Dict[str, List[str]]

_VALUE_COUNTS = {**dict.fromkeys(("-cwd", "-V", "-notify", "-hard", "-soft", "-h", "-terse"), 0), "-pe": 2}
_LISTS = ("-ac", "-hold_jid", "-M", "-q", "-v")  # Given twice, they add up.
# jobyard sets them itself, or does what they ask for anyway.
_PASSED_OVER = ("-N", "-cwd", "-V", "-terse", "-w", "-C")
_REFUSED = ("-@", "-b", "-clear", "-help", "-now", "-shell", "-sync", "-verify")


class GridEngineBlock(TypedDict, total=False):
    script: str
    args: list[str]
    queue: str
    project: str
    pe: str
    resources: dict[str, str]
    memory_resource: str
    gpu_resource: str
    options: list[str]


def of_script(script: str) -> Options:
    """qsub reads these lines wherever they are."""
    try:
        lines = [shlex.split(line, comments=True) for line in re.findall(r"^#\$(.*)", script, re.MULTILINE)]
    except ValueError:
        raise Refused("gridengine.script: one of its #$ lines has a quote that is not closed.") from None
    return parse([word for line in lines for word in line])


def of_block(block: GridEngineBlock) -> Options:
    options = parse(block.get("options", []))
    options.update({f"-l {name}": [value] for name, value in block.get("resources", {}).items()})
    named = {"-q": block.get("queue"), "-P": block.get("project")}
    return {**options, **{option: [value] for option, value in named.items() if value}}


def parse(words: list[str]) -> Options:
    options: Options = {}
    is_soft = False
    while words:
        option, *words = words
        count = 2 if option == "-binding" and words[:1] in (["env"], ["pe"], ["set"]) else _VALUE_COUNTS.get(option, 1)
        values, words = words[:count], words[count:]
        if option in _REFUSED:
            raise Refused(f"gridengine: qsub's {option} cannot be passed on. Remove it.")
        if not option.startswith("-") or len(values) < count:
            raise Refused(f'gridengine: "{option}" is not an option of qsub with its value. Give each as a word.')
        if option in ("-soft", "-hard"):
            is_soft = option == "-soft"
        elif is_soft and option in ("-l", "-q"):
            options.setdefault("-soft", []).extend([option, *values])
        elif option == "-l":
            pairs = (each.partition("=") for each in re.split(r"[,\s]+", values[0]) if each)
            options.update({f"-l {name}": [value or "TRUE"] for name, _, value in pairs})
        elif option in _LISTS:
            options[option] = [",".join([*options.get(option, []), *values])]
        elif option not in _PASSED_OVER:
            options[option] = values
    return options


def as_words(options: Options) -> list[str]:
    words = []
    for option, values in options.items():
        words += ["-l", f"{option[3:]}={values[0]}"] if option.startswith("-l ") else [option, *values]
        if option == "-soft":
            words.append("-hard")
    return words


def limit_in(text: str) -> float:
    """Read h_rt, which is seconds or H:M:S with any part left out. Infinite for anything else."""
    if not re.fullmatch(r"[0-9]+|[0-9]*:[0-9]*:[0-9]*", text):
        return float("inf")
    return sum(int(part or 0) * scale for part, scale in zip(reversed(text.split(":")), (1, 60, 3600)))
