"""The ways in which shells, languages and formats commonly print a text, without the quotes around it."""

from __future__ import annotations

import json
import re
from functools import lru_cache

# A longer text is escaped only once, since the forms of its forms would take seconds to compile.
_LONGEST_TO_NEST = 4096
# A shorter line of a text, such as a closing brace, tells nothing and would be found all over a log.
_SHORTEST_LINE = 8
_QUOTED_IN_TRACE = r"""[!"$&'()*;<>?\[\\\]^`{|}]|^[#~]"""
_C_ESCAPES = dict(zip(b"\a\b\t\n\v\f\r\x1b\\'", "abtnvfrE\\'"))


@lru_cache(maxsize=None)
def forms_of(text: str) -> frozenset[str]:
    """The text, each escaped form, and each of those inside a trace, a printed string or JSON."""
    once = {text, *_as_literals(text), *_in_shell(text), *_in_markup(text)}
    twice = map(_as_literals, once) if len(text) <= _LONGEST_TO_NEST else ()
    return frozenset(once.union(*twice, _as_words(text), _line_by_line(text)))


def _as_words(text: str) -> set[str]:
    """A shell splits a variable that has no quotes around it."""
    words = re.findall(r"[^ \t\n]+", text)
    traced = ("'" + word.replace("'", "'\\''") + "'" if re.search(_QUOTED_IN_TRACE, word) else word for word in words)
    return {" ".join(words), " ".join(traced)} if len(words) > 1 else set()


def _line_by_line(text: str) -> set[str]:
    """pprint, YAML and loggers put text of their own between the lines, as of a private key."""
    lines = [line.strip() for line in text.split("\n")] if "\n" in text else []
    return {form for line in lines if len(line) >= _SHORTEST_LINE for form in (line, *_as_literals(line))}


def _as_literals(text: str) -> set[str]:
    return {
        text.replace("'", "'\\''"),  # set -x
        # Python escapes a single quote only if the whole string has both kinds.
        repr(text)[1:-1],
        repr('"' + text)[2:-1],
        json.dumps(text)[1:-1],
        json.dumps(text, ensure_ascii=False)[1:-1],
    }


def _in_shell(text: str) -> set[str]:
    special = r"""[ \t!"$&'()*,;<>?\[\\\]^`{|}]|^[#~]"""
    return {
        text.replace("'", "'\"'\"'"),  # shlex.quote
        re.sub(r'["$\\`]', r"\\\g<0>", text),  # declare -p
        re.sub(special, r"\\\g<0>", text),  # printf %q
        # $'…', in a locale with UTF-8 and in one without
        re.sub(r"[\x00-\x1f\x7f\\'\udc80-\udcff]", _as_in_c, text),
        re.sub(r"[^ -~]|[\\']", _as_in_c, text),
    }


def _in_markup(text: str) -> set[str]:
    data, as_json = _as_bytes(text), json.dumps(text, ensure_ascii=False)[1:-1]
    in_url = re.sub(r"[^\w.~-]", lambda match: f"%{ord(match[0]):02X}", data.decode("latin-1"), flags=re.ASCII)
    in_xml = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return {
        repr(data)[2:-1],
        repr(b'"' + data)[3:-1],
        json.dumps(text)[1:-1].replace("/", "\\/"),  # PHP's and some of Java's JSON
        re.sub("[<>&]", lambda match: f"\\u{ord(match[0]):04x}", as_json),  # Go's
        text.replace("'", "''"),  # YAML and SQL
        text.replace('"', '""'),  # CSV
        in_url,
        in_url.replace("%20", "+"),
        in_url.replace("%2F", "/"),
        in_xml,
        *(in_xml.replace('"', "&quot;").replace("'", quote) for quote in ("'", "&#x27;", "&#39;", "&apos;")),
    }


def _as_in_c(match: re.Match[str]) -> str:
    return "".join("\\" + _C_ESCAPES.get(byte, f"{byte:03o}") for byte in _as_bytes(match[0]))


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
