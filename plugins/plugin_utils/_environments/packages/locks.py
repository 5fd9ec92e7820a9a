"""Whether a uv.lock still fits its project. uv would ask the lock's index, which may be out of reach."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple
from urllib.parse import unquote

from packaging.specifiers import SpecifierSet

from ....module_utils._environments.packages.contents import normal_name
from ....module_utils._environments.packages.inputs import UvProject
from .projects import parse_requirement, parse_toml, refusal, value_at, well_formed

# A lock notes no version for what has one of these.
_SOURCES = {"git", "url", "editable", "directory", "virtual"}
_REQUIRED, _OPTIONAL = "[dependencies]", "[optional-dependencies]"  # No group can have such a name.


class _Dependency(NamedTuple):
    listed_in: str
    name: str
    versions: SpecifierSet | None
    extras: frozenset[str]


def check_lock(project: UvProject) -> None:
    files = {name: parse_toml(text, name) for name, text in project["files"].items()}
    with well_formed("uv.lock"):
        lock = next(content for name, content in files.items() if name.endswith("uv.lock"))
        noted = {each["name"]: each.get("metadata", {}) for each in lock.get("package", ())}
        for content in files.values():
            name = value_at(content, "project", "name")
            if name in project["local_names"]:
                own = noted.get(normal_name(name))
                if own is None or not _has_dependencies(content, own) or not _has_sources(content, own):
                    raise refusal(f"uv.lock is older than the dependencies of {name}. Run `uv lock`.")


def _entries(noted: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    entries = [
        (_OPTIONAL if "extra ==" in each.get("marker", "") else _REQUIRED, each)
        for each in noted.get("requires-dist", ())
    ]
    return entries + [(group, each) for group, own in noted.get("requires-dev", {}).items() for each in own]


def _has_dependencies(content: dict[str, Any], noted: dict[str, Any]) -> bool:
    table, entries = content["project"], _entries(noted)
    unversioned = {each["name"] for _, each in entries if each.keys() & _SOURCES}

    def dependency(listed_in: str, name: str, versions: object, extras: Iterable[str]) -> _Dependency:
        comparable = None if normal_name(name) in unversioned else SpecifierSet(str(versions))
        return _Dependency(listed_in, normal_name(name), comparable, frozenset(map(normal_name, extras)))

    lists = [(_REQUIRED, table.get("dependencies", [])), ("dev", value_at(content, "tool", "uv", "dev-dependencies"))]
    lists += [(_OPTIONAL, own) for own in table.get("optional-dependencies", {}).values()]
    lists += [(normal_name(group), own) for group, own in content.get("dependency-groups", {}).items()]
    given = [(listed_in, each) for listed_in, own in lists for each in own or ()]
    parsed = [(listed_in, parse_requirement(text)) for listed_in, text in given if isinstance(text, str)]
    wanted = {dependency(listed_in, each.name, each.specifier, each.extras) for listed_in, each in parsed}
    locked = {
        dependency(listed_in, each["name"], each.get("specifier", ""), each.get("extras", ()))
        for listed_in, each in entries
    }
    # The lock spells out a group that includes another.
    including = {listed_in for listed_in, each in given if isinstance(each, dict)}
    differing = (wanted - locked) | {each for each in locked - wanted if each.listed_in not in including}
    return all(each.name == normal_name(table["name"]) for each in differing)


def _has_sources(content: dict[str, Any], noted: dict[str, Any]) -> bool:
    for name, given in (value_at(content, "tool", "uv", "sources") or {}).items():
        locked = [unquote(str(each)) for _, each in _entries(noted) if each["name"] == normal_name(name)]
        for source in given if isinstance(given, list) else [given]:
            marks = [unquote(source[key]) for key in ("rev", "tag", "branch") if key in source]
            if locked and not all(mark in " ".join(locked) for mark in marks):
                return False
    return True
