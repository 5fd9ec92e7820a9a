"""A pyproject.toml, its uv.lock, and the local packages that it depends on."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from ....module_utils._environments.packages.contents import normal_name
from ....module_utils._environments.packages.inputs import Inputs, OwnPackage
from ....module_utils._job.kinds import FieldError
from ..._jobfile.loading import text_of

_FILE = "pyproject.toml"
_COMPILING = re.compile("maturin|scikit_build|mesonpy")
_MOST_BYTES = 32 << 20  # A lock lists every wheel of every platform.


def refusal(problem: str) -> FieldError:
    return FieldError(problem, ("packages",))


def text_in(path: Path) -> str:
    return text_of(path, ("packages",), _MOST_BYTES)


def python_beside(path: Path) -> str | None:
    """pyenv's file may also name one of its environments, which says nothing to a target."""
    file = path.with_name(".python-version")
    version = re.search(r"^3\.\d+(\.\d+)?$", text_in(file), re.MULTILINE) if file.is_file() else None
    return version[0] if version else None


def parse_toml(text: str, name: object) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise refusal(f"{name}: {error}.") from None


def value_at(table: Any, *keys: str) -> Any:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def parse_requirement(text: str) -> Requirement:
    try:
        return Requirement(text)
    except InvalidRequirement:
        raise refusal(f'"{text}" in {_FILE} is not a requirement, such as numpy>=2.') from None


@contextlib.contextmanager
def well_formed(name: object) -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError):
        raise refusal(f"{name} has a value of the wrong kind. `uv lock` will say which.") from None


class Project:
    def __init__(self, folder: Path) -> None:
        self.folder = Path(os.path.realpath(folder))
        self.path = self.folder / _FILE
        if not self.path.exists() and (self.folder / "setup.py").exists():
            raise refusal(f"{self.folder} has only a setup.py. List its dependencies in a {_FILE}, under [project].")
        self.text = text_in(self.path)
        self.content = parse_toml(self.text, self.path)
        self.name = str(value_at(self.content, "project", "name") or "")
        self.python: str | None = value_at(self.content, "project", "requires-python")
        self.uv: dict[str, Any] = value_at(self.content, "tool", "uv") or {}

    def _table(self) -> dict[str, Any]:
        if not self.name or "dependencies" in self.content["project"].get("dynamic", ()):
            raise refusal(f"{self.path} does not list its dependencies under [project]. Give a requirements.txt.")
        return dict(self.content["project"])

    def requirements(self, extras: list[str]) -> list[str]:
        """An extra may ask for others of the same project."""
        with well_formed(self.path):
            optional = {normal_name(key): each for key, each in self._table().get("optional-dependencies", {}).items()}
            found, seen = [], set[str]()
            pending = [*self._table().get("dependencies", ()), f"{self.name}[{','.join(extras)}]"]
            while pending:
                text = pending.pop(0)
                if normal_name(parse_requirement(text).name) != normal_name(self.name):
                    found.append(text)
                    continue
                for extra in sorted(set(map(normal_name, parse_requirement(text).extras)) - seen):
                    if extra not in optional:
                        raise refusal(f'{self.path} has no extra "{extra}".')
                    seen.add(extra)
                    pending += optional[extra]
            return found

    def default_groups(self) -> list[str]:
        defined, default = self.content.get("dependency-groups", {}), self.uv.get("default-groups", ["dev"])
        return [group for group in defined if default == "all" or group in default]

    def needed_names(self, with_groups: bool) -> list[str]:
        """All that it may need, whichever extras are asked for."""
        lists = [self.requirements([]), *self._table().get("optional-dependencies", {}).values()]
        lists += self.content.get("dependency-groups", {}).values() if with_groups else []
        return [normal_name(parse_requirement(text).name) for each in lists for text in each if isinstance(text, str)]

    def members(self) -> list[Project]:
        """Those of its workspace."""

        def matches(key: str) -> set[Path]:
            return {path for pattern in value_at(self.uv, "workspace", key) or () for path in self.folder.glob(pattern)}

        return [Project(path) for path in sorted(matches("members") - matches("exclude")) if (path / _FILE).is_file()]

    def workspace(self) -> Project:
        for folder in () if "workspace" in self.uv else self.folder.parents:
            if (folder / _FILE).is_file():
                above = Project(folder)
                return above if any(member.folder == self.folder for member in above.members()) else self
        return self

    def as_own_package(self, workdir: Path | None) -> OwnPackage:
        if not workdir or not self.folder.is_relative_to(workdir):
            raise refusal(f"the package in {self.folder} would not be shipped. Set workdir to a folder that holds it.")
        with well_formed(self.path):
            if self._has_extensions():
                raise refusal(f"{self.path} has compiled code, but is imported as it is shipped. Give a wheel's URL.")
            table = self._table()
            entry_points = {**table.get("entry-points", {}), "console_scripts": table.get("scripts", {})}
            return {
                "name": self.name,
                "version": re.sub(r"[^\w.+!]", "_", table.get("version", "0")),
                "folder": os.path.relpath(self.folder / self._import_folder(), workdir),
                "entry_points": {group: {k: str(v) for k, v in each.items()} for group, each in entry_points.items()},
            }

    def _has_extensions(self) -> bool:
        setup = text_in(self.folder / "setup.py") if (self.folder / "setup.py").is_file() else ""
        is_of_setuptools = "ext_modules" in setup or value_at(self.content, "tool", "setuptools", "ext-modules")
        return bool(is_of_setuptools or _COMPILING.match(value_at(self.content, "build-system", "build-backend") or ""))

    def _import_folder(self) -> str:
        tool = self.content.get("tool", {})
        named = [
            value_at(self.uv, "build-backend", "module-root"),
            value_at(tool, "setuptools", "package-dir", ""),
            *(value_at(tool, "setuptools", "packages", "find", "where") or ()),
            *map(posixpath.dirname, value_at(tool, "hatch", "build", "targets", "wheel", "packages") or ()),
            *(each.get("from", "") for each in value_at(tool, "poetry", "packages") or ()),
        ]
        is_flat = (self.folder / normal_name(self.name).replace("-", "_")).is_dir()
        default = "src" if (self.folder / "src").is_dir() and not is_flat else ""
        return next((str(each) for each in named if each is not None), default)


def inputs_of(path: Path, workdir: Path | None) -> Inputs:
    with well_formed(path):
        project = Project(path.parent)
        root = project.workspace()
        members = [root, *root.members()]
        local = _local_packages(project, root, members)
        texts = {each.path: each.text for each in (*members, *local)}
        for name in ("uv.lock", "uv.toml"):
            if (root.folder / name).is_file():
                texts[root.folder / name] = text_in(root.folder / name)
        top = os.path.commonpath([each.parent for each in texts])
        # Without its code in workdir, a project gives only its dependencies.
        is_shipped = workdir and project.folder.is_relative_to(workdir)
        return {
            "python": python_beside(project.path) or python_beside(root.path) or project.python,
            "own": [each.as_own_package(workdir) for each in local if each is not project or is_shipped],
            "requirements": "",
            "constraints": "",
            "project": {
                "files": {os.path.relpath(each, top): text for each, text in texts.items()},
                "folder": os.path.relpath(project.folder, top),
                "is_locked": root.folder / "uv.lock" in texts,
                "groups": project.default_groups(),
                "local_names": [each.name for each in local],
            },
        }


def _local_packages(project: Project, root: Project, members: list[Project]) -> list[Project]:
    """The project, and what it takes from its workspace or from a path."""
    by_name = {normal_name(each.name): each for each in members}
    found = [project]
    for each in found:
        sources = {
            normal_name(name): (owner, source)
            for owner in (root, each)
            for name, source in owner.uv.get("sources", {}).items()
        }
        for name in each.needed_names(with_groups=each is project):
            owner, given = sources.get(name, (each, []))
            for source in given if isinstance(given, list) else [given]:
                if "path" in source and not (owner.folder / source["path"]).is_dir():
                    raise refusal(f"{owner.path}: the source of {name} is no folder. Give a folder, a URL or an index.")
                other = by_name.get(name) if source.get("workspace") else None
                other = Project(owner.folder / source["path"]) if "path" in source else other
                if other and all(other.folder != known.folder for known in found):
                    found.append(other)
    return found
