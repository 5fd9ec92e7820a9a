"""What Python's callers hear of a call: warnings, and the log."""

import re
import warnings
from collections.abc import Callable

from ._client import Observer
from ._errors import InvalidJob

OnLog = Callable[[str], object] | None
_LONGEST_LINE = 1 << 20


class Warnings(Observer):
    def warning(self, text: str) -> None:
        warnings.warn(text, stacklevel=2)


class WholeLog(Warnings):
    def __init__(self) -> None:
        self.parts: list[str] = []

    def log(self, text: str) -> None:
        self.parts.append(text)


class Lines(Warnings):
    """A progress bar draws its line anew after each carriage return. Each drawing is handed on as it comes."""

    def __init__(self, on_log: OnLog) -> None:
        if on_log and not callable(on_log):  # It would fail only at the first line, after the submit.
            raise InvalidJob(f"on_log: give a function, such as print, not a {type(on_log).__name__}.")
        self._on_log = on_log
        self._partial = ""
        self._drawn: str | None = None  # What has been handed on of this line, if it is a progress bar.

    def log(self, text: str) -> None:
        if not self._on_log:
            return
        if self._drawn is None and "\r" not in text:
            *lines, text = (self._partial + text).split("\n")
            self._partial = ""
            for line in lines:
                self._on_log(line)
        for piece in re.split("([\r\n])", text):
            if piece == "\n" and self._drawn is None:
                self._on_log(self._partial)
            elif piece in ("\r", "\n"):
                self._draw()
            else:
                self._partial += piece
                continue
            self._partial, self._drawn = "", "" if piece == "\r" else None
        if self._drawn is not None or len(self._partial) > _LONGEST_LINE:
            self._draw()
        if len(self._partial) > _LONGEST_LINE:
            self._partial = self._drawn = ""

    def _draw(self) -> None:
        if self._on_log and self._partial not in ("", self._drawn):
            self._drawn = self._partial
            self._on_log(self._partial)
