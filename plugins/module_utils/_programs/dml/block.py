"""The `dml` block: a script for Apache SystemDS."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ..._job.kinds import (
    TARGET_PATH,
    TEXT,
    Block,
    Field,
    FieldError,
    Kind,
    block,
    list_of,
    mapping_of,
    matching,
    one_of,
    text,
)
from ..._job.memory import is_auto
from ..._job.types import MatrixField, Spec
from ..._job.units import mebibytes

_LEAST_MEBIBYTES = 256
_RUNS_NO_SCRIPT = "would keep the script from running. Leave it out."
_REFUSED_OPTIONS = {
    **dict.fromkeys(("f", "s"), "has a key of its own. Use dml.script."),
    **dict.fromkeys(("args", "nvargs"), "has a key of its own. Use dml.args."),
    "config": "has a key of its own. Use dml.config.",
    **dict.fromkeys(("help", "clean", "w", "python", "fedMonitoring"), _RUNS_NO_SCRIPT),
}


def _named_value(value: Any) -> str:
    argument = text(value)
    if not argument or "=" in argument or argument.endswith('"'):
        raise ValueError(
            'SystemDS would misread a value that is empty, holds "=" or ends with a double quote. '
            "Put it into a file in workdir, and have the script read that."
        )
    return argument


def _positional_value(value: Any) -> str:
    argument = text(value)
    if not argument or argument.endswith('"') or re.match(r'"|-[^0-9.]', argument):
        raise ValueError(
            'SystemDS would misread a value that is empty, has a double quote at either end, or begins with "-" '
            "and is no number. Put it into a file in workdir, and have the script read that."
        )
    return argument


_NAMED = mapping_of(
    matching(r"[A-Za-z][A-Za-z0-9_]*", "a DML name: use a letter, then letters, digits and _"),
    Kind(_named_value, "str"),
)
_POSITIONAL = list_of(Kind(_positional_value, "str"))


def _arguments(value: Any) -> Any:
    if not isinstance(value, (Mapping, list, tuple)):
        raise ValueError("expected a mapping such as {rows: 10} for $rows, or a list such as [10] for $1.")
    return (_NAMED if isinstance(value, Mapping) else _POSITIONAL).check(value)


def _option_word(value: Any) -> str:
    word = text(value)
    if word.startswith("-"):
        if len(word.split()) > 1:
            raise ValueError(f"is several words. Write [{', '.join(word.split())}].")
        refusal = _REFUSED_OPTIONS.get(word.lstrip("-").partition("=")[0])
        if refusal:
            raise ValueError(f"{word} {refusal}")
    return word


_WORDS = list_of(Kind(_option_word, "str"))


def _options(value: Any) -> list[str]:
    words: list[str] = _WORDS.check(value)
    if words and not words[0].startswith("-"):
        raise FieldError(f'SystemDS would ignore "{words[0]}". An option begins with "-", as in -stats.', (0,))
    return words


def _unless(default: object, kind: Kind) -> Kind:
    """A default that is spelt out is dropped, so that it changes no fingerprint."""
    return kind._replace(check=lambda value: None if value == default else kind.check(value))


_HOME = Field(TARGET_PATH, "The folder on the target that holds C(SystemDS.jar). The default is E(SYSTEMDS_ROOT).")
_JOB_KEYS = block(
    script=Field(TEXT, "The script, a file on the controller.", required=True),
    args=Field(
        Kind(_arguments, "raw", schema={**_NAMED.schema, **_POSITIONAL.schema, "type": ("object", "array")}),
        "A mapping of named arguments, to which a sweep's point adds its own, or a list of positional ones.",
    ),
    options=Field(
        _unless([], _WORDS._replace(check=_options)),
        "Further words for SystemDS, such as C([-stats, -explain, hops]).",
    ),
    filesystem=Field(
        _unless("local", one_of("local", "hdfs")),
        "Where a path without a scheme leads. With V(local), the default, a relative one is in the starting folder.",
    ),
    config=Field(TEXT, "A SystemDS configuration in XML, a file on the controller."),
    home=_HOME,
)
BLOCK = Block(
    _JOB_KEYS,
    block(home=_HOME),
    "A script for Apache SystemDS, which takes the place of O(run).",
    fingerprint_keys=("args", "options", "filesystem"),
    files=("script", "config"),
)


def check(spec: Spec) -> None:
    if "matrix" in spec:
        if isinstance(spec["dml"].get("args"), list):
            raise FieldError(
                "a point's values are named arguments, which SystemDS does not take beside a list. Use a mapping.",
                ("dml", "args"),
            )
        _check_points(spec["matrix"])
    if not is_auto(spec) and mebibytes(spec.get("resources", {}).get("memory", "1G")) < _LEAST_MEBIBYTES:
        raise FieldError(f"SystemDS needs {_LEAST_MEBIBYTES}M at least.", ("resources", "memory"))


def _check_points(matrix: MatrixField) -> None:
    points = matrix if isinstance(matrix, list) else [{name: each} for name in matrix for each in matrix[name]]
    try:
        for point in points:
            _NAMED.check(point)
    except FieldError as error:
        raise FieldError(str(error), ("matrix",)) from None
