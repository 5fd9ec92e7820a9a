"""PaddleCloud's job conf: lines of `key=value` without sections, with optional quotes and `#` comments."""

from __future__ import annotations

import re

REUSE_OUTPUT = "force_reuse_output_path"
_ENTRY = re.compile(r"[ \t]*([\w.-]+)[ \t]*=(.*)")
_QUOTED = re.compile(r"""\s*(["'])(.*?)\1""")


def key_of(line: str) -> str | None:
    entry = _ENTRY.match(line)
    return entry[1] if entry else None


def value_of(typed: str) -> str:
    """Take the quotes or the comment off what follows the `=`."""
    quoted = _QUOTED.match(typed)
    return quoted[2] if quoted else re.split(r"\s#", typed)[0].strip()


def entries(text: str) -> dict[str, str]:
    return {entry[1]: value_of(entry[2]) for entry in map(_ENTRY.match, text.split("\n")) if entry}
