"""Valid YAML that drops or joins what was typed. No message quotes the text, which may hold a credential."""

from __future__ import annotations

import itertools
import re
import shlex
from collections.abc import Iterator
from typing import Any

import yaml

KeyPath = tuple[str | int, ...]
Slip = tuple[int, str]  # A line, counted from 0, and what is wrong with it.

_LINE_END = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_COMMENT = re.compile(r"[ \t]+#+(\S?)")
_BARE_TAG = re.compile(r"!\s")
_SCRIPTS = (("run",), ("setup",), ("benchmark", "clean"), ("benchmark", "check"))
# No value of these can hold a "#", so there it can only begin a comment.
_WITHOUT_FREE_TEXT = (
    *("name", "target", "nodes", "procs", "framework", "resources", "time", "checkpoint", "retry", "resume"),
    *("resume_from", "if_active", "after", "parallel", "secrets", "benchmark"),
)
# An option, an operator, a redirection or a number cannot begin a command of its own.
_GOES_ON = re.compile(r"--|[-+]\S|[|&;<>)}]|[0-9][<>]|[0-9][-0-9.,e]*(\s|$)")
_SETTINGS = re.compile(r"[a-z][\w./]*=\S*( +[-+a-z][\w./-]*=\S*)*")  # Such as Hydra's.
_ENDS_IN_OPTION = re.compile(r"(?<!\S)--?[A-Za-z][\w.-]*$")
# An option may be a flag, so only what looks like no program counts as its value.
_VALUE = re.compile(r"""("[^"$]*"|'[^']*'|[\w./-]+\.(json|ya?ml|txt|csv|pt|ckpt|toml))(\s|$)""")
_COMMAND = re.compile(r"(python[0-9.]*|torchrun|bash|cd|echo|export|source|pip|mkdir|cp|mv|rm|touch|exit) \S")
_TAKES_COMMAND = re.compile(r"(?<!\S)((srun|mpirun|mpiexec|exec|run|env|time|timeout|nice|nohup|-m|-c)\s|[A-Z_]+=)")
_SHELL_TOKEN = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|(?P<comment>(?<!\S)#)""")
_IS_UNFINISHED = re.compile(r"([|&;({]|(?:^|[;&|]\s*)(?:do|then|else))$")
_DUMPED_WIDTHS = (80, 100, 120)
_WRITE_A_BLOCK = 'For a script of several lines, write "|" after the colon, and begin the script on the next line.'


def of_scalar(node: yaml.ScalarNode, field: KeyPath) -> Iterator[Slip]:
    """`field` leads from the job to this value."""
    start: Any = node.start_mark
    is_script = field in _SCRIPTS or field[:-1] == ("hooks",)
    if _BARE_TAG.match(start.buffer, start.pointer):
        yield start.line, 'YAML drops a "!" at the beginning of a text. Put the text in quotes.'
    elif node.style is None and not node.value and start.buffer.startswith(("&", "!!"), start.pointer):
        yield start.line, 'YAML drops a word that begins with "&" or "!!". Put it in quotes.'
    if node.style is None and (is_script or field[0] not in _WITHOUT_FREE_TEXT):
        yield from _cut_at_comment(node, is_script)
    if node.style is None or (is_script and node.style in "'\""):
        yield from _joined_lines(node, is_script, is_item=isinstance(field[-1], int))
    elif is_script and node.style == ">":
        yield from _spoilt_by_folding(node)


def of_pair(key: yaml.Node, value: yaml.Node) -> Iterator[Slip]:
    if value.value == "" and ":" not in _between(key, value):
        yield (
            key.start_mark.line,
            'a key here has no ": ". Between braces a comma ends a value, so put a value with commas in quotes.',
        )


def of_sequence(node: yaml.SequenceNode, field: KeyPath) -> Iterator[Slip]:
    """In [train, --gpus, 0,1] the last comma is typed unlike the others, and was meant as text."""
    if not node.flow_style or not field or field[-1] not in ("run", "args", "extra_args"):
        return
    pairs = list(itertools.pairwise(node.value))
    if any(_between(*pair) == ", " for pair in pairs):
        for before, after in pairs:
            if _between(before, after) == "," and all(getattr(each, "style", "") is None for each in (before, after)):
                yield (
                    after.start_mark.line,
                    "YAML splits an argument at a comma here. Put it in quotes, or a space after the comma.",
                )


def _between(before: Any, after: Any) -> str:
    return str(before.end_mark.buffer[before.end_mark.pointer : after.start_mark.pointer])


def _typed_lines(node: Any) -> list[str]:
    return _LINE_END.split(node.start_mark.buffer[node.start_mark.pointer : node.end_mark.pointer])


def _cut_at_comment(node: yaml.ScalarNode, is_script: bool) -> Iterator[Slip]:
    end: Any = node.end_mark
    comment = _COMMENT.match(end.buffer, end.pointer)
    if comment and (comment[1] or (is_script and _ends_within_quotes(node.value))):
        keep = 'write the command below "|", with the "#" in quotes' if is_script else "put the whole text in quotes"
        yield (
            end.line,
            f'YAML drops the rest of this line from "#" on. To keep it, {keep}. For a comment, put a space after "#".',
        )


def _ends_within_quotes(script: str) -> bool:
    try:
        shlex.split(script)
    except ValueError:
        return "$(" not in script and "$'" not in script  # shlex does not know how quotes nest within those.
    return False


def _joined_lines(node: yaml.ScalarNode, is_script: bool, is_item: bool) -> Iterator[Slip]:
    start: Any = node.start_mark
    lines = _typed_lines(node)
    is_beside_key = bool(start.buffer[start.pointer - start.column : start.pointer].strip())
    # In a list, an option below a single word is the next item, and has lost its comma or its dash.
    may_go_on = not is_item or " " in lines[0].strip()
    takes_command = bool(_TAKES_COMMAND.search(node.value))
    lines[0] = " " * start.column + lines[0]
    for number, (above, line) in enumerate(itertools.pairwise(lines), start.line + 1):
        before, after = above.strip(), line.strip()
        if not before or after in ("", node.style):
            continue
        # A typed line, too, can end where a program would have broken it.
        is_new_command = is_script and _COMMAND.match(after) and not takes_command
        if is_beside_key and _was_wrapped_by_a_program(above) and not is_new_command:
            continue
        if node.style == '"' and before.endswith(("\\", "\\n")):  # Both are YAML's own escapes.
            continue
        if is_script and before.endswith("\\"):
            yield number - 1, f'YAML joins the next line to this one, so its "\\" escapes a space. {_WRITE_A_BLOCK}'
        elif not (may_go_on and _goes_on(before, after)) and before != node.style:
            mend = _WRITE_A_BLOCK if is_script else "If it is a value of its own, mend its dash, comma or indentation."
            yield number, f'YAML joins this line to the one above. {mend} For one long line, write ">-".'
            return


def _goes_on(before: str, after: str) -> bool:
    is_value = _ENDS_IN_OPTION.search(before) and _VALUE.match(after)
    return bool(is_value or _GOES_ON.match(after) or _SETTINGS.fullmatch(after) or _IS_UNFINISHED.search(before))


def _was_wrapped_by_a_program(line: str) -> bool:
    """`yaml.dump` breaks a line at the first single space beyond its width, whatever word comes next."""
    return any(len(line) > width and not re.search(r"\S \S", line[width:]) for width in _DUMPED_WIDTHS)


def _spoilt_by_folding(node: yaml.ScalarNode) -> Iterator[Slip]:
    has_comment = any(token["comment"] for token in _SHELL_TOKEN.finditer(node.value))
    for number, (above, line) in enumerate(itertools.pairwise(_typed_lines(node)[1:]), node.start_mark.line + 1):
        before, after = above.strip(), line.strip()
        is_backslash = before.endswith("\\")
        is_comment = has_comment and " #" in f" {before}" and not after.startswith("#")
        if after and (is_backslash or is_comment) and f"{before} {after}" in node.value:
            effect = 'its "\\" escapes a space' if is_backslash else "the comment swallows it"
            yield number, f'">" joins the next line to this one, so {effect}. Write "|" in place of ">".'
            return
