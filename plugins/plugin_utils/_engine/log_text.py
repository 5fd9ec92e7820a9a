"""A log's entries as text for people."""

from __future__ import annotations

import codecs
import re
import string
from collections import defaultdict
from typing import Any

from ...module_utils._store import logs

_DRAWINGS = re.compile(r"\r(?=[^\r\n])")


class LogText:
    def __init__(self, rank: int | None = None) -> None:
        self._only = None if rank is None else str(rank)
        self._decoders: dict[str, codecs.IncrementalDecoder] = defaultdict(
            lambda: codecs.getincrementaldecoder("utf-8")("replace")
        )
        self._point = ""
        self._owes_prefix = False
        self._unfinished_source: str | None = None

    def feed(self, entries: bytes, record: dict[str, Any], point: str = "") -> str:
        parts = [self.finish()] if point != self._point else []
        self._point = point
        label = f"[{point}] " if point else ""
        for source, output in logs.decode(entries):
            if self._only not in (None, "0" if source == "script" else source):
                continue
            prefix = label + self._prefix(source, record)
            text = self._decoders[source].decode(output).replace("\r\n", "\n")
            if source != self._unfinished_source:
                parts.append(self.finish())
                self._owes_prefix = True
            if text:
                # A progress bar draws its line anew after each carriage return, so each drawing gets the prefix.
                is_drawn = text[0] != "\r" and (text != "\n" or source != self._unfinished_source)
                parts.append(prefix if self._owes_prefix and is_drawn else "")
                parts.append(f"\r{prefix}".join(_DRAWINGS.split(text)) if "\r" in text else text)
                self._owes_prefix = text.endswith("\r")
            self._unfinished_source = None if output.endswith(b"\n") else source
        return logs.harmless("".join(parts))

    def finish(self) -> str:
        """End a line that was left open."""
        is_open, self._unfinished_source = self._unfinished_source is not None, None
        return "\n" if is_open else ""

    def _prefix(self, source: str, record: dict[str, Any]) -> str:
        if source == "script":
            return ""
        if source.isdigit():
            return f"[{source}] " if self._only is None and (record["nodes"], record["procs"]) != (1, 1) else ""
        step = source.rstrip(string.digits)
        node, hosts = source.removeprefix(step), record["hosts"]
        return f"[{step} {hosts[int(node)]}] " if node and len(hosts) > max(1, int(node)) else f"[{step}] "
