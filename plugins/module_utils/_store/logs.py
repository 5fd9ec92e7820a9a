"""An attempt's log: the output of every rank in one file, in the order of its arrival.

Each entry is a line: the source, `| ` and a line of output, or `+ ` and the beginning of one. Nothing is escaped or
dropped, so grep works on the file and each source's bytes can be had back exactly.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from .._job.escapes import forms_of

_ENTRY = re.compile(rb"^([^|+ \n]+)([|+]) (.*)\n", re.MULTILINE)
_MASK = b"********"
# Colours, tabs and carriage returns stay. Other codes could move the cursor, retitle the window or fill the clipboard.
_ESCAPE = re.compile(rb"\x1b(?!\[[0-9;]*m)(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))?")
_ASCII_CONTROLS = bytes(code for code in (*range(0x20), 0x7F) if code not in b"\t\n\r\x1b")
_HIGH_CONTROL = re.compile(rb"\xc2[\x80-\x9f]")


def harmless(text: str) -> str:
    """Make a program's output fit to be shown on a terminal."""
    # One pattern for all three would have no first byte to seek, and take many times as long.
    data = _ESCAPE.sub(b"", text.encode(errors="surrogatepass"))
    data = _HIGH_CONTROL.sub(b"", data.translate(None, _ASCII_CONTROLS))
    return data.decode(errors="surrogatepass")


def encode(source: str, output: bytes) -> bytes:
    *lines, rest = output.split(b"\n")
    name = source.encode()
    entries = [b"%s| %s\n" % (name, line) for line in lines]
    if rest:
        entries.append(b"%s+ %s\n" % (name, rest))
    return b"".join(entries)


def decode(entries: bytes) -> Iterator[tuple[str, bytes]]:
    for source, mark, output in _ENTRY.findall(entries):
        yield source.decode(), output + b"\n" if mark == b"|" else output


def is_of_rank(source: str, rank: int | None) -> bool:
    """None stands for all sources. A batch script is its job's only rank."""
    return rank is None or str(rank) == ("0" if source == "script" else source)


def read(path: Path, offset: int, limit: int) -> bytes:
    """Read whole entries only: the last may still be on its way."""
    try:
        with path.open("rb") as file:
            file.seek(offset)
            data = file.read(limit)
    except FileNotFoundError:
        return b""
    return data[: data.rfind(b"\n") + 1]


class Masker:
    """Hides secrets and their escaped forms in a stream, also where one is split between two reads."""

    def __init__(self, secrets: Iterable[str]) -> None:
        texts = {text for secret in secrets for text in (secret, secret.strip()) if text.strip()}
        forms = {form.encode(errors="surrogateescape") for text in texts for form in forms_of(text)}
        self._secrets = sorted(forms, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self._secrets)))
        self._held = b""

    def feed(self, data: bytes, last: bool = False) -> bytes:
        if not self._secrets:
            return data
        data = self._held + data
        doubtful = len(data) if last else self._unfinished_secret_at(data)
        shown, position = [], 0
        for match in self._pattern.finditer(data):
            if match.start() >= doubtful:
                break
            # A line end that belongs to the secret stays, so that the next line keeps its own.
            shown += [data[position : match.start()], _MASK + b"\n" if match[0].endswith(b"\n") else _MASK]
            position = match.end()
        doubtful = max(doubtful, position)
        self._held = data[doubtful:]
        return b"".join(shown) + data[position:doubtful]

    def _unfinished_secret_at(self, data: bytes) -> int:
        return min(_beginning_at_end(data, secret) for secret in self._secrets)


def _beginning_at_end(data: bytes, secret: bytes) -> int:
    """Where the longest end of the data starts that is only the beginning of the secret."""
    start = data.find(secret[:1], max(0, len(data) - len(secret) + 1))
    while start >= 0 and not secret.startswith(data[start:]):
        start = data.find(secret[:1], start + 1)
    return start if start >= 0 else len(data)
