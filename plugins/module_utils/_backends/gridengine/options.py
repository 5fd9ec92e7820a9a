"""The options that Grid Engine has added to qsub."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import ClassVar

from ..batch.qsub.options import QsubBlock, Syntax


class GridEngineBlock(QsubBlock, total=False):
    pe: str
    memory_resource: str
    gpu_resource: str


class GridEngineSyntax(Syntax):
    name = "gridengine"
    prefix = "#$"
    array = "-t"
    limit = "h_rt"
    joined = "y"
    flags = (*Syntax.flags, "-cwd", "-notify", "-hard", "-soft", "-terse")
    lists = (*Syntax.lists, "-ac", "-hold_jid", "-q")
    passed_over = (*Syntax.passed_over, "-cwd", "-terse", "-w")
    refused = ("-@", "-b", "-clear", "-help", "-now", "-shell", "-sync", "-verify")
    first_submission_only = (*Syntax.first_submission_only, "-hold_jid", "-hold_jid_ad", "-tc")
    for_scripts: ClassVar[Mapping[str, str]] = {
        **Syntax.for_scripts,
        "-i": "Redirect it there.",
        "-pe": "Write nodes, resources.cpus and pe.",
    }
    for_fields: ClassVar[Mapping[str, str]] = {**Syntax.for_fields, "-wd": "chdir"}

    def value_count(self, option: str, following: list[str]) -> int:
        has_two = option == "-pe" or (option == "-binding" and following[:1] in (["env"], ["pe"], ["set"]))
        return 2 if has_two else super().value_count(option, following)

    def split(self, words: list[str]) -> Iterator[tuple[str, list[str]]]:
        """The requests between -soft and -hard are only wishes, so they are kept apart as the values of -soft."""
        wishes, is_soft = [], False
        for option, values in super().split(words):
            if option in ("-soft", "-hard"):
                is_soft = option == "-soft"
            elif is_soft and option in ("-l", "-q"):
                wishes += [option, *values]
                yield "-soft", [*wishes, "-hard"]
            else:
                yield option, values
