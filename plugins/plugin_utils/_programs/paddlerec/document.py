"""PaddleRec's YAML files, read as PaddleRec reads them: of a repeated key, the last counts."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from ....module_utils._job.kinds import FieldError
from ..._jobfile.yaml_advice import NO_BREAK_SPACE, advice_on, no_break_advice
from ..._jobfile.yaml_loader import TextLoader

_MOST_VALUES = 10_000
_MOST_TEXT = 16 << 20


def problem(text: str) -> FieldError:
    return FieldError(text, ("paddlecloud", "backend_yaml"))


class Document:
    """Its values are text, by dotted key. An empty one counts as absent, since the samples leave them to be filled."""

    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        self.values: dict[str, str] = {}
        self.warnings: list[str] = []
        self._lines: dict[str, int] = {}
        self._count = self._size = 0
        try:
            root = yaml.compose(text, TextLoader)
            if not isinstance(root, yaml.MappingNode):
                raise problem(f"{path} holds no YAML mapping.")
            self._flatten(root, "")
        except yaml.MarkedYAMLError as error:  # Its own text would quote the line, which may hold a key.
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise problem(f"{path}:{line}: {error.problem}. {advice_on(error)}") from None
        except yaml.YAMLError:
            raise problem(f"{path} is not UTF-8 text, or holds a control character. Save it as UTF-8.") from None
        except RecursionError:
            raise problem(f"{path} is nested too deeply, or an alias refers to itself.") from None
        self.values = {key: value for key, value in self.values.items() if value not in ("", "~", "null")}

    def _flatten(self, node: yaml.Node, key: str) -> None:
        self._count += 1
        self._size += len(key) + len(node.value)
        if self._count > _MOST_VALUES:
            raise problem(f"{self.path} holds more than {_MOST_VALUES:,} values.")
        if self._size > _MOST_TEXT:
            raise problem(f"{self.path}: its aliases expand to more than {_MOST_TEXT >> 20} MiB of text.")
        if isinstance(node, yaml.ScalarNode):
            line, value = node.start_mark.line + 1, node.value.strip()
            if "\0" in value:
                raise problem(f"{self.path}:{line}: {key} holds a NUL character. Remove it.")
            if self.values.get(key, value) != value:
                self.warnings.append(
                    f"{self.path.name}: {key} on line {line} replaces that on line {self._lines[key]}."
                )
            self.values[key], self._lines[key] = value, line
            return
        is_mapping = isinstance(node, yaml.MappingNode)
        if is_mapping and not all(isinstance(name, yaml.ScalarNode) for name, _ in node.value):
            raise problem(f'{self.path}:{node.start_mark.line + 1}: text that begins with "{{" needs quotes.')
        for name, child in [(name.value, child) for name, child in node.value] if is_mapping else enumerate(node.value):
            if NO_BREAK_SPACE in str(name):
                raise problem(f"{self.path}: {no_break_advice(child.start_mark.line)}")
            self._flatten(child, key if name == "<<" else f"{key}.{name}".lstrip("."))

    def under(self, prefix: str) -> dict[str, str]:
        return {key.removeprefix(prefix): value for key, value in self.values.items() if key.startswith(prefix)}

    def checked(self, key: str, check: Callable[[Any], Any]) -> Any:
        if key not in self.values:
            return None
        try:
            return check(self.values[key])
        except (ValueError, FieldError) as error:
            reason = error.problem if isinstance(error, FieldError) else error
            raise problem(f"{self.path}:{self._lines[key]}: {key}: {reason}") from None

    def required(self, key: str) -> str:
        if key not in self.values:
            raise problem(f"{self.path}: {key} is missing or empty.")
        return self.values[key]
