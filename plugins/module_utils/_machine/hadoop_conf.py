"""The configuration of the machine's Hadoop client, read by Hadoop's rules."""

from __future__ import annotations

import re
import urllib.parse
from collections.abc import Iterator, Mapping
from pathlib import Path
from xml.etree import ElementTree

from .._job.errors import InvalidJob

INCLUDE = "{http://www.w3.org/2001/XInclude}include"
_FALLBACK = "{http://www.w3.org/2001/XInclude}fallback"
_REFERENCE = re.compile(r"\$\{([^}$ ]+)\}")
_DEEPEST = 20  # Hadoop's limit for references, which serves for includes too.
_LONGEST = 100_000


def folder_in(environment: Mapping[str, str]) -> Path | None:
    """Where the `hadoop` command would look."""
    if environment.get("HADOOP_CONF_DIR"):
        return Path(environment["HADOOP_CONF_DIR"]).absolute()
    return Path(environment["HADOOP_HOME"], "etc/hadoop").absolute() if environment.get("HADOOP_HOME") else None


def properties(environment: Mapping[str, str], *files: Path) -> dict[str, str]:
    """A later value replaces an earlier one, unless that is final. A missing file is empty."""
    values: dict[str, str] = {}
    final: set[str] = set()
    for file in filter(Path.is_file, files):
        for element in _properties_under(_parsed(file), file, _DEEPEST):
            name, value = _part(element, "name"), _part(element, "value")
            if value and name not in final:
                values[name] = value
            if _part(element, "final") == "true":
                final.add(name)
    return {name: _expanded(value, values, environment) for name, value in values.items()}


def _parsed(file: Path) -> ElementTree.Element:
    try:
        return ElementTree.parse(file).getroot()
    except (OSError, ElementTree.ParseError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InvalidJob(f"{file} cannot be read: {cause}. Mend it, or set HADOOP_CONF_DIR.") from None


def _properties_under(element: ElementTree.Element, file: Path, depth: int) -> Iterator[ElementTree.Element]:
    if element.tag == "property":
        yield element
    elif element.tag == INCLUDE:
        if not depth:
            raise InvalidJob(f"{file} includes itself. Mend it, or set HADOOP_CONF_DIR.")
        included = file.parent / urllib.parse.unquote(urllib.parse.urlsplit(element.get("href", "")).path)
        fallback = element.find(_FALLBACK)
        if fallback is None or included.is_file():
            yield from _properties_under(_parsed(included), included, depth - 1)
        else:
            yield from _properties_under(fallback, file, depth)
    else:
        for child in element:
            yield from _properties_under(child, file, depth)


def _part(element: ElementTree.Element, name: str) -> str:
    return element.findtext(name, element.get(name, "")).strip()


def _expanded(value: str, values: dict[str, str], environment: Mapping[str, str]) -> str:
    """A reference that only a JVM could resolve, such as ${user.name}, stays."""

    def resolved(reference: re.Match[str]) -> str:
        variable = re.fullmatch(r"env\.(\w+)(?:(:?)-(.*))?", reference[1])
        if not variable:
            return values.get(reference[1], reference[0])
        name, unless_empty, default = variable.groups()
        if name in environment and (environment[name] or not unless_empty):
            return environment[name]
        return reference[0] if default is None else default

    for _ in range(_DEEPEST):
        if len(value) < _LONGEST:  # A value that refers to itself twice would double each time.
            value = _REFERENCE.sub(resolved, value)
    return value
