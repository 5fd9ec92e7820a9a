"""A job file's YAML. Every scalar stays the text that was typed, and every value knows its line."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import yaml

from ...module_utils._job.errors import InvalidJob
from . import yaml_slips
from .yaml_advice import NO_BREAK_SPACE, advice_on, no_break_advice
from .yaml_loader import MOST_VALUES, TextLoader

MOST_TEXT = 16 << 20
_MOST_LEVELS = 20
_MOST_SHOWN = 20
KeyPath = tuple[str | int, ...]


class Problem(NamedTuple):
    line: int
    message: str
    is_slip: bool = False  # The job can be read all the same, so this stops only a submit.


def refusal(problems: Iterable[Problem]) -> InvalidJob:
    messages = list(dict.fromkeys(problem.message for problem in problems))
    return InvalidJob("\n".join([*messages[:_MOST_SHOWN], "There are more."] if messages[_MOST_SHOWN:] else messages))


class Document:
    def __init__(self, content: bytes | str, label: str) -> None:
        self._label = label
        self._lines: dict[KeyPath, int] = {}
        self._count = self._size = 0
        self._inspected: set[int] = set()
        self.problems: list[Problem] = []
        try:
            nodes = [node for node in yaml.compose_all(content, TextLoader) if node.value != ""]
            self.values = [self._convert(node, (index,)) for index, node in enumerate(nodes)]
        except yaml.MarkedYAMLError as error:
            raise self._error(error.problem_mark, f"{error.problem}. {advice_on(error)}".strip()) from None
        except yaml.reader.ReaderError as error:
            if error.encoding == "unicode" and error.character:  # NULs come of UTF-16 without its mark.
                raise InvalidJob(
                    f"{label}: it holds the control character U+{error.character:04X}. Remove it."
                ) from None
            raise InvalidJob(f"{label}: this is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
        except RecursionError:
            raise InvalidJob(f"{label}: it is nested too deeply, or an alias refers to itself.") from None

    def jobs(self) -> list[tuple[Any, KeyPath]]:
        jobs: list[tuple[Any, KeyPath]] = []
        for number, value in enumerate(self.values):
            is_list = isinstance(value, list)
            jobs += [(each, (number, index)) for index, each in enumerate(value)] if is_list else [(value, (number,))]
        if not jobs:
            raise InvalidJob(f'{self._label}: it holds 0 jobs. Write one, with at least "name" and "run".')
        return jobs

    def locate(self, prefix: KeyPath, field: KeyPath) -> tuple[int, str]:
        """A field's line, and the start of a message about it."""
        path = prefix + field
        while path not in self._lines:
            path = path[:-1]
        return self._lines[path], f"{self._label}:{self._lines[path]}: "

    def _note(self, line: int, problem: str, is_slip: bool = False) -> None:
        self.problems.append(Problem(line + 1, f"{self._label}:{line + 1}: {problem}", is_slip))

    def _note_slips(self, slips: Iterable[yaml_slips.Slip]) -> None:
        for line, problem in slips:
            self._note(line, problem, is_slip=True)

    def _count_in(self, node: yaml.Node, path: KeyPath) -> None:
        self._count += 1
        if len(path) > _MOST_LEVELS:
            raise RecursionError
        if self._count > MOST_VALUES:
            raise self._error(node.start_mark, f"its aliases expand to more than {MOST_VALUES:,} values.")
        if self._size > MOST_TEXT:
            raise self._error(node.start_mark, f"its aliases expand to more than {MOST_TEXT >> 20} MiB of text.")

    def _error(self, mark: Any, problem: str) -> InvalidJob:
        return InvalidJob(f"{self._label}:{mark.line + 1}: {problem}")

    def _convert(self, node: yaml.Node, path: KeyPath) -> Any:
        self._lines.setdefault(path, node.start_mark.line + 1)
        self._size += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
        self._count_in(node, path)
        if not node.tag.startswith("tag:yaml.org") and node.tag != "!unsafe":
            advice = "Name a Vault variable under secrets." if node.tag == "!vault" else "Put the text in quotes."
            self._note(node.start_mark.line, f'YAML reads "{node.tag}" as a tag. {advice}')
        if id(node) not in self._inspected:
            self._inspected.add(id(node))
            field = path[2:] if path[1:] and isinstance(path[1], int) else path[1:]
            if isinstance(node, yaml.ScalarNode) and field:
                self._note_slips(yaml_slips.of_scalar(node, field))
            elif isinstance(node, yaml.SequenceNode):
                self._note_slips(yaml_slips.of_sequence(node, field))
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*path, index)) for index, item in enumerate(node.value)]
        return self._convert_mapping(node, path) if isinstance(node, yaml.MappingNode) else node.value

    def _convert_mapping(self, node: yaml.MappingNode, path: KeyPath) -> dict[str, object]:
        merged: dict[str, object] = {}
        own: dict[str, object] = {}
        seen = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key.start_mark, 'text that begins with "{" needs quotes.')
            if NO_BREAK_SPACE in key.value:
                raise self._error(key.start_mark, no_break_advice(key.start_mark.line))
            self._size += len(key.value)
            slips = list(yaml_slips.of_pair(key, value))
            if slips or key.value in seen:
                self._count_in(key, path)
                self._note_slips(slips)
                if not slips:
                    self._note(key.start_mark.line, f"{key.value}: is also on line {self._lines[*path, key.value]}.")
                continue
            seen.add(key.value)
            self._lines[*path, key.value] = key.start_mark.line + 1
            converted = self._convert(value, (*path, key.value))
            sources = converted if isinstance(converted, list) else [converted]
            if key.value == "<<" and all(isinstance(source, dict) for source in sources):
                merged = {name: each for source in reversed(sources) for name, each in source.items()}
            else:
                own[key.value] = converted
        return {**merged, **own}
