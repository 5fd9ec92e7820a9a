"""How to mend a slip in YAML. It never quotes the text, which may hold a credential."""

from __future__ import annotations

from typing import Any

import yaml

from .yaml_loader import TooLarge

NO_BREAK_SPACE = "\xa0"


def no_break_advice(line: int) -> str:
    return f"Line {line + 1} holds a no-break space, as text copied from a web page may. Type an ordinary space."


def advice_on(error: yaml.MarkedYAMLError) -> str:
    problem = error.problem or ""
    if isinstance(error, TooLarge):
        return "Split it into several files."
    if "'\\t'" in problem:
        return "Use spaces, not tabs."
    if "'`'" in problem:
        return "Remove Markdown's fences, and put quotes around text that begins with a backtick."
    if "escape" in problem:
        return "Between double quotes a backslash escapes; use single quotes."
    mark: Any = error.problem_mark
    for line, text in enumerate(mark.buffer.splitlines()):
        if NO_BREAK_SPACE in text and mark.line - line in (0, 1):  # YAML often notices a line too late.
            return no_break_advice(line)
    began = f"Look at line {error.context_mark.line + 1} too. " if error.context_mark else ""
    return f'{began}Check the indentation, and put quotes around text that holds ": " or begins with a symbol.'
