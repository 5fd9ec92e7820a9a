"""A log's entries as text for people."""

from __future__ import annotations

import codecs
import re
import string

from ...module_utils._job.types import Record
from ...module_utils._store import logs

_WHOLE_LINES = re.compile(rb"(?:[^|+ \n]++\| .*+\n)++")
_FIRST_SOURCE = re.compile(rb"([a-z0-9_]++)\| ")
_SOURCE_OF_LINE = re.compile(r"\n([^|+ \n]++)\| ")
_DRAWINGS = re.compile(r"\r(?=[^\r\n])")


class LogText:
    def __init__(self, rank: int | None = None) -> None:
        self._only = rank
        self._cut_characters: dict[str, bytes] = {}  # By source, the first bytes of one that its next entry completes.
        self._point = ""
        self._owes_prefix = False
        self._unfinished_source: str | None = None

    def feed(self, entries: bytes, record: Record, point: str = "") -> str:
        parts = [self.finish()] if point != self._point else []
        self._point = point
        position = 0
        while position < len(entries):
            is_between_lines = self._unfinished_source is None and not self._cut_characters
            if is_between_lines and not position and (text := self._lines_of_one_source(entries, record)):
                parts.append(text)
                break
            if is_between_lines and (stretch := _WHOLE_LINES.match(entries, position)):
                parts.append(self._whole_lines(stretch[0], record))
                position = stretch.end()
            else:
                end = entries.find(b"\n", position) + 1 or len(entries)
                parts += [self._entry(source, output, record) for source, output in logs.decode(entries[position:end])]
                position = end
        return logs.harmless("".join(parts))

    def _lines_of_one_source(self, entries: bytes, record: Record) -> str | None:
        """Most large logs are one rank's plain lines, which need no pattern. None for any other block."""
        first = _FIRST_SOURCE.match(entries)
        if not first or not self._is_shown(first[1].decode()) or not entries.endswith(b"\n") or b"\r" in entries:
            return None
        opening, prefix = b"\n" + first[0], self._prefix(first[1].decode(), record)
        if entries.count(opening) + 1 != entries.count(b"\n"):
            return None
        return prefix + entries[first.end() :].decode(errors="replace").replace(opening.decode(), "\n" + prefix)

    def _whole_lines(self, entries: bytes, record: Record) -> str:
        """What `_entry` would make of each. A large log is nearly all of this kind, so they are taken as one block."""
        text = "\n" + entries.decode(errors="replace")
        has_returns = "\r" in text
        if has_returns:
            text = text.replace("\r\n", "\n")
        pieces = _SOURCE_OF_LINE.split(text[:-1])
        sources, lines = pieces[1::2], pieces[2::2]
        present = set(sources)
        prefixes = {source: self._prefix(source, record) for source in present if self._is_shown(source)}
        if has_returns or len(prefixes) < len(present):
            shown = (
                (prefixes[source], line) for source, line in zip(sources, lines, strict=True) if source in prefixes
            )
            return "".join([_drawn(line + "\n", prefix, owes_prefix=True) for prefix, line in shown])
        openings = {source: "\n" + prefix for source, prefix in prefixes.items()}
        pieces[1::2] = [openings[source] for source in sources]
        return "".join(pieces)[1:] + "\n"

    def _entry(self, source: str, output: bytes, record: Record) -> str:
        if not self._is_shown(source):
            return ""
        text, shown = self._decoded(source, output).replace("\r\n", "\n"), ""
        if source != self._unfinished_source:
            shown = self.finish()
            self._owes_prefix = True
        elif text == "\n":  # It only ends the last drawing.
            self._owes_prefix = False
        if text:
            shown += _drawn(text, self._prefix(source, record), self._owes_prefix)
            self._owes_prefix = text.endswith("\r")
        self._unfinished_source = None if output.endswith(b"\n") else source
        return shown

    def _decoded(self, source: str, output: bytes) -> str:
        data = self._cut_characters.pop(source, b"") + output
        text, used = codecs.utf_8_decode(data, "replace", False)
        if used < len(data):
            self._cut_characters[source] = data[used:]
        return text

    def _is_shown(self, source: str) -> bool:
        return logs.is_of_rank(source, self._only)

    def finish(self) -> str:
        """End a line that was left open."""
        is_open, self._unfinished_source = self._unfinished_source is not None, None
        return "\n" if is_open else ""

    def _prefix(self, source: str, record: Record) -> str:
        label = f"[{self._point}] " if self._point else ""
        return label + self._prefix_of_source(source, record)

    def _prefix_of_source(self, source: str, record: Record) -> str:
        if source == "script":
            return ""
        if source.isdigit():
            return f"[{source}] " if self._only is None and (record["nodes"], record["procs"]) != (1, 1) else ""
        step = source.rstrip(string.digits)
        node, hosts = source.removeprefix(step), record["hosts"]
        return f"[{step} {hosts[int(node)]}] " if node and len(hosts) > max(1, int(node)) else f"[{step}] "


def _drawn(text: str, prefix: str, owes_prefix: bool) -> str:
    """A progress bar draws its line anew after each carriage return, so each drawing gets the prefix."""
    first = prefix if owes_prefix and text[0] != "\r" else ""
    return first + (f"\r{prefix}".join(_DRAWINGS.split(text)) if "\r" in text else text)
