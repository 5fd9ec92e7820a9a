"""The kinds of value that a field can hold, and how each is checked.

A job file hands over every scalar as the text that was typed; a playbook or a Python dict hands over numbers too.
Each check accepts its own result, so a stored job can be checked again.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from . import units
from .errors import InvalidJob
from .types import Site, Spec

# Linux refuses to start a program with a longer argument or variable.
_MAX_TEXT_BYTES = 128_000
_MOST_ERRORS = 20
# An editor's YAML makes numbers, flags and nulls of much that jobyard reads as text.
SCALARS = ("string", "number", "boolean", "null")


class FieldError(InvalidJob):
    def __init__(self, problem: str, path: tuple[str | int, ...] = (), others: Sequence[FieldError] = ()) -> None:
        """`others` are the further errors of the same value."""
        where = ".".join(map(str, path))
        super().__init__("\n".join([f"{where}: {problem}" if where else problem, *map(str, others)]))
        self.problem = problem
        self.path = path
        self.others = others

    def apart(self) -> list[FieldError]:
        return [FieldError(self.problem, self.path), *self.others]


class Kind(NamedTuple):
    check: Callable[[Any], Any]
    ansible_type: str
    choices: tuple[str, ...] = ()
    fields: Mapping[str, Field] | None = None
    schema: Mapping[str, Any] = {"type": SCALARS}  # For editors. It may allow more than `check` does, but never less.


class Field(NamedTuple):
    kind: Kind
    doc: str
    default: Any = None
    required: bool = False
    in_fingerprint: bool = True  # False for where and how long a job runs, which does not change what it computes.


class Block(NamedTuple):
    """The settings of a back end or a program: the field NAME of a job, over the inventory's jobyard_NAME."""

    kind: Kind
    defaults: Kind  # Of the inventory's variable.
    doc: str
    fingerprint_keys: tuple[str, ...] | None = None  # Those that count as they were typed. None stands for all.
    files: tuple[str, ...] = ()  # The keys that name a text file on the controller. Its content always counts.
    list_keys: tuple[str, ...] = ()  # The keys that hold a list, if `kind` has no fields to say so.
    misplaced_keys: tuple[str, ...] = ()  # Those that users tend to write outside the block.
    credentials: Credentials | None = None
    shipped: Callable[[Spec], list[ControllerFile]] | None = None  # What it adds to the job's snapshot.


class ControllerFile(NamedTuple):
    field: str
    path: str  # From the job file's folder.
    name: str  # In the snapshot.


class Credentials(NamedTuple):
    """What a block holds that must not be stored. It travels as secrets do."""

    keys: tuple[str, ...]
    # Each returns its argument with stand-ins, and the values by stand-in.
    hide_in_job: Callable[[Spec], tuple[Spec, dict[str, str]]]
    hide_in_site: Callable[[Site], tuple[Site, dict[str, str]]]
    forms_of: Callable[[Iterable[str]], list[str]]  # What to mask in output.


def within(key: str | int, check: Callable[[Any], Any], value: Any) -> Any:
    """Check a value, and name its place if it is wrong."""
    try:
        return check(value)
    except FieldError as error:
        others = [FieldError(other.problem, (key, *other.path)) for other in error.others]
        raise FieldError(error.problem, (key, *error.path), others) from None
    except ValueError as error:
        raise FieldError(str(error), (key,)) from None


def _each_within(checks: Iterable[tuple[str | int, Callable[[Any], Any], Any]]) -> list[Any]:
    """Check them all, so that one refusal can name every error."""
    results: list[Any] = []
    errors: list[FieldError] = []
    for key, check, value in checks:
        try:
            results.append(within(key, check, value))
        except FieldError as error:
            errors += error.apart()
            if len(errors) > _MOST_ERRORS:
                break
    if errors:
        raise FieldError(errors[0].problem, errors[0].path, errors[1:])
    return results


def suggestion(word: str, valid: Iterable[str], plural: str) -> str:
    names = list(valid)
    nearest = difflib.get_close_matches(word.lower(), names, n=1, cutoff=0.5)
    if nearest:
        return f'Did you mean "{nearest[0]}"?'
    return f"The {plural} are {', '.join(names[:25])}{', …' if len(names) > 25 else ''}."


def _shape(value: Any) -> str:
    if isinstance(value, Mapping):
        return "a mapping"
    return "a list" if isinstance(value, (list, tuple)) else f'"{value}"'


def text(value: Any) -> str:
    if isinstance(value, bool) or value is None:
        raise ValueError(f"expected text, but YAML or Python has made this {value}. Put it in quotes.")
    if isinstance(value, Mapping):
        raise ValueError('expected text, not a mapping. Text that holds ": " or begins with "{" needs quotes.')
    if not isinstance(value, (str, int, float)):
        raise ValueError(f"expected text, not {_shape(value)}. Put it in quotes.")
    result = str(value)
    if "\0" in result:
        raise ValueError("holds a NUL character, which no argument or variable can carry.")
    if len(result.encode(errors="surrogateescape")) > _MAX_TEXT_BYTES:
        raise ValueError(f"is longer than {_MAX_TEXT_BYTES:,} bytes. Ship it as a file in workdir.")
    return result


def any_case(pattern: str) -> str:
    """JSON Schema's patterns have no flags. This one must have no letters in its classes and escapes."""
    return re.sub("[A-Za-z]", lambda letter: f"[{letter[0].upper()}{letter[0].lower()}]", pattern)


def matching(pattern: str, expectation: str) -> Kind:
    def check(value: Any) -> str:
        if not re.fullmatch(pattern, text(value), re.DOTALL):
            raise ValueError(f'"{value}" is not {expectation}.')
        return text(value)

    return Kind(check, "str", schema={"type": SCALARS, "pattern": f"^(?:{pattern})$"})


def whole_number(least: int, most: int = 100_000) -> Kind:
    def check(value: Any) -> int:
        if not re.fullmatch(r"[0-9]{1,9}", str(value)) or not least <= int(value) <= most:
            raise ValueError(f"expected a whole number from {least} to {most:,}, not {_shape(value)}.")
        return int(value)

    return Kind(
        check, "int", schema={"type": ("integer", "string"), "minimum": least, "maximum": most, "pattern": "^[0-9]+$"}
    )


def one_of(*choices: str) -> Kind:
    def check(value: Any) -> str:
        if text(value) not in choices:
            raise ValueError(f'"{value}" is not a choice. {suggestion(text(value), choices, "choices")}')
        return text(value)

    return Kind(check, "str", choices, schema={"enum": choices})


def list_of(item: Kind) -> Kind:
    def check(value: Any) -> list[Any]:
        if not isinstance(value, (list, tuple)):
            raise ValueError(f"expected a list, not {_shape(value)}. Write [a, b], or [a] for one.")
        return _each_within((index, item.check, each) for index, each in enumerate(value))

    return Kind(check, "list", schema={"type": ("array",), "items": item.schema})


def mapping(value: Any) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise ValueError(f"expected a mapping such as {{key: value}}, not {_shape(value)}.")
    return value


def mapping_of(key: Kind, item: Kind) -> Kind:
    def check_pair(pair: tuple[Any, Any]) -> tuple[str, Any]:
        return key.check(pair[0]), item.check(pair[1])

    def check(value: Any) -> dict[str, object]:
        return dict(_each_within((pair[0], check_pair, pair) for pair in mapping(value).items()))

    schema = {"type": ("object",), "propertyNames": key.schema, "additionalProperties": item.schema}
    return Kind(check, "dict", schema=schema)


def block(**fields: Field) -> Kind:
    def check_key(key: str, value: Any) -> Any:
        if key not in fields:
            raise ValueError(f"unknown key. {suggestion(str(key), fields, 'keys')}")
        if value not in (None, ""):
            return fields[key].kind.check(value)
        if fields[key].required:
            raise ValueError("is required.")
        return fields[key].default

    def check(value: Any) -> dict[str, object]:
        keys = [*(key for key in mapping(value) if key not in fields), *fields]
        checked = _each_within((key, partial(check_key, key), value.get(key)) for key in keys)
        return {key: each for key, each in zip(keys, checked) if each is not None}

    return Kind(check, "dict", fields=fields, schema={"type": ("object",), "additionalProperties": False})


def _flag(value: Any) -> bool:
    word = str(value).lower()
    if word not in ("true", "yes", "on", "false", "no", "off"):
        raise ValueError(f"expected true or false, not {_shape(value)}.")
    return word in ("true", "yes", "on")


def _measured_by(measure: Callable[[str], int], pattern: str, *examples: str) -> Kind:
    def check(value: Any) -> str:
        measure(text(value))
        return text(value)

    return Kind(check, "str", schema={"type": ("string",), "pattern": any_case(pattern), "examples": examples})


TEXT = Kind(text, "str")
TEXT_OR_TEXTS = {**list_of(TEXT).schema, "type": (*SCALARS, "array")}
FLAG = Kind(_flag, "bool", schema={"type": ("boolean", "string"), "pattern": any_case("^(true|yes|on|false|no|off)$")})
DURATION = _measured_by(units.seconds, "^ *(([0-9.]+ *(d|h|m|s) *)+|([0-9]+-)?[0-9]+(:[0-9]{2}){2} *)$", "90m", "4h")
SIZE = _measured_by(units.mebibytes, "^ *[0-9.]+ *(k|m|g|t)i?b? *$", "512M", "16G")
TARGET_PATH = matching(r"[/~].*", "a path on the target: begin it with / or ~")
