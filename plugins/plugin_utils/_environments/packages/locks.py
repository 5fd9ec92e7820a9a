"""Whether a uv.lock still fits its project. uv would ask the lock's index, which may be out of reach.

uv rewrites markers, so they are compared by what they give on the kinds of machine that a target can be.
"""

from __future__ import annotations

import functools
import itertools
import posixpath
from collections.abc import Iterable
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from ....module_utils._environments.packages.contents import normal_name
from ....module_utils._environments.packages.inputs import UvProject
from .projects import parse_requirement, parse_toml, refusal, value_at, well_formed

_Table = dict[str, Any]
_Sources = dict[str, list[_Table]]  # By package.
_Machine = dict[str, str]  # The values of markers.
_LINUX = {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux"}
_PYTHONS = [f"3.{minor}.0" for minor in range(8, 20)]
_LIST_KEYS = {"extra", "group"}  # By which a source is kept to one list.
_LOCAL = {"path", "workspace", "editable", "directory", "virtual"}
_parsed_marker = functools.cache(Marker)


class _Dependency(NamedTuple):
    name: str
    extras: frozenset[str]
    versions: SpecifierSet | None  # A lock notes none for what does not come from an index.
    place: tuple[object, ...] | None  # None for a local one.


class _List(NamedTuple):
    """The project's dependencies, or those of an extra or a group."""

    extra: str
    group: str
    entries: list[Any]


def check_lock(project: UvProject) -> None:
    files = {name: parse_toml(text, name) for name, text in project["files"].items()}
    with well_formed("uv.lock"):
        lock_name = next(name for name in files if name.endswith("uv.lock"))
        lock, root = files[lock_name], files[lock_name.replace("uv.lock", "pyproject.toml")]
        noted = {each["name"]: each.get("metadata", {}) for each in lock.get("package", ())}
        members = value_at(lock, "manifest", "members") or ()
        machines = _machines(SpecifierSet(lock.get("requires-python", "")))
        for content in files.values():
            name = value_at(content, "project", "name")
            if name in project["local_names"]:
                own = noted.get(normal_name(name))
                owners = [root, content] if normal_name(name) in members else [content]
                if own is None or not _fits(content, own, _sources(owners), machines):
                    raise refusal(f"uv.lock is older than the dependencies of {name}. Run `uv lock`.")


def _machines(pythons: SpecifierSet) -> list[_Machine]:
    versions = pythons.filter([*_PYTHONS, *(each.version for each in pythons if each.version.count(".") == 2)])
    return [
        {**_LINUX, "platform_machine": kind, "python_full_version": each, "python_version": each.rpartition(".")[0]}
        for each, kind in itertools.product(versions, ("x86_64", "aarch64"))
    ]


def _sources(owners: list[_Table]) -> _Sources:
    """With an index's URL in the place of its name, as in a lock."""
    tools = [value_at(owner, "tool", "uv") or {} for owner in owners]
    indexes = {each.get("name"): each["url"] for tool in tools for each in tool.get("index", ())}
    sources = {}
    for name, given in (pair for tool in tools for pair in tool.get("sources", {}).items()):
        listed = given if isinstance(given, list) else [given]
        sources[normal_name(name)] = [{**each, "index": indexes.get(each.get("index", ""))} for each in listed]
    return sources


def _lists(content: _Table, noted: _Table) -> list[_List]:
    """Those that only the lock still has are empty."""

    def by_name(given: _Table, locked: Iterable[str]) -> _Table:
        return {**{name: [] for name in locked}, **{normal_name(name): own for name, own in given.items()}}

    extras = by_name(content["project"].get("optional-dependencies", {}), noted.get("provides-extras", ()))
    groups = by_name(content.get("dependency-groups", {}), ["dev", *noted.get("requires-dev", {})])
    groups["dev"] = [*groups["dev"], *(value_at(content, "tool", "uv", "dev-dependencies") or ())]
    return [
        _List("", "", content["project"].get("dependencies", [])),
        *(_List(extra, "", own) for extra, own in extras.items()),
        *(_List("", group, own) for group, own in groups.items()),
    ]


def _fits(content: _Table, noted: _Table, sources: _Sources, machines: list[_Machine]) -> bool:
    own_name = normal_name(content["project"]["name"])
    for listed in _lists(content, noted):
        requirements = [parse_requirement(each) for each in listed.entries if isinstance(each, str)]
        requirements = [each for each in requirements if normal_name(each.name) != own_name]
        # The lock may spell out what a list includes of others.
        includes_others = len(requirements) < len(listed.entries)
        entries = [each for each in _locked_entries(noted, listed) if each["name"] != own_name]
        for machine in ({**each, "extra": listed.extra} for each in machines):
            wanted = {_wanted(each, sources, listed, machine) for each in requirements if _holds(each.marker, machine)}
            locked = {_dependency(each) for each in entries if _holds(each.get("marker"), machine)}
            if wanted - locked or (locked - wanted and not includes_others):
                return False
    return True


def _locked_entries(noted: _Table, listed: _List) -> list[_Table]:
    if listed.group:
        return value_at(noted, "requires-dev", listed.group) or []
    entries = noted.get("requires-dist", ())
    return [each for each in entries if ("extra ==" in each.get("marker", "")) == bool(listed.extra)]


def _holds(marker: Marker | str | None, machine: _Machine) -> bool:
    return not marker or (_parsed_marker(marker) if isinstance(marker, str) else marker).evaluate(machine)


def _wanted(requirement: Requirement, sources: _Sources, listed: _List, machine: _Machine) -> _Dependency:
    entry = {"name": requirement.name, "extras": requirement.extras, "specifier": str(requirement.specifier)}
    for source in sources.get(normal_name(requirement.name), ()):
        is_for_list = all(normal_name(source[key]) == getattr(listed, key) for key in source.keys() & _LIST_KEYS)
        if is_for_list and _holds(source.get("marker"), machine):
            return _dependency({**entry, **source})
    if requirement.url:
        kind = "git" if requirement.url.startswith("git+") else "path" if requirement.url.startswith("file:") else "url"
        return _dependency({**entry, kind: requirement.url})
    return _dependency(entry)


def _dependency(entry: _Table) -> _Dependency:
    """From a lock's entry, or a source that has been given the same keys."""
    name, extras = normal_name(entry["name"]), frozenset(map(normal_name, entry.get("extras", ())))
    if entry.keys() & _LOCAL:
        return _Dependency(name, extras, None, None)
    if "git" in entry or "url" in entry:
        return _Dependency(name, extras, None, _place(entry))
    return _Dependency(name, extras, SpecifierSet(entry.get("specifier", "")), _place(entry))


def _place(entry: _Table) -> tuple[object, ...]:
    """A revision and a subdirectory may be keys, or parts of the URL. A lock leaves a login out."""
    url = urlsplit(entry.get("git") or entry.get("url") or entry.get("index") or "")
    details = {**dict(parse_qsl(url.query)), **dict(parse_qsl(url.fragment)), **entry}
    path, _, revision = unquote(url.path).partition("@") if "git" in entry else (unquote(url.path), "", "")
    revision = next((details[key] for key in ("rev", "tag", "branch") if key in details), revision)
    return url.hostname, path.rstrip("/"), revision, posixpath.normpath(details.get("subdirectory", "."))
