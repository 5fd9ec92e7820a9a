"""The entries of `yarn.archives` and `yarn.files`, each PATH or PATH#NAME."""

from __future__ import annotations

import posixpath
import re
from typing import Any, Literal, NamedTuple

from ..._job.kinds import ControllerFile, text
from ..._job.types import Spec

# What a NodeManager unpacks.
_ARCHIVE_ENDINGS = (".tar.gz", ".tgz", ".tar", ".zip", ".jar")
_NOTES = ".jobyard"  # Names that begin so are jobyard's own.


class Extra(NamedTuple):
    key: str  # archives or files
    path: str
    name: str  # In JOB_DIR.

    @property
    def is_archive(self) -> bool:
        return self.key == "archives"

    @property
    def place(self) -> Literal["hdfs", "target", "controller"]:
        if self.path.startswith("hdfs:"):
            return "hdfs"
        return "target" if self.path.startswith(("/", "~")) else "controller"

    @property
    def ending(self) -> str:
        return next((each for each in _ARCHIVE_ENDINGS if self.path.lower().endswith(each)), "")

    @property
    def name_in_snapshot(self) -> str:
        """A file of the controller's needs nothing of YARN. An archive only passes through the snapshot."""
        return f"{_NOTES}-archives/{self.name}" if self.is_archive else self.name


def parse(key: str, typed: str) -> Extra:
    path, has_name, name = typed.strip().rpartition("#")
    if not has_name:
        path, name = name, posixpath.basename(name)
    return Extra(key, re.sub("^file:/*/", "/", path), name)


def checked(key: str, value: Any) -> str:
    extra = parse(key, text(value))
    if re.match(r"\w+:/", extra.path) and extra.place != "hdfs":
        raise ValueError(f'"{extra.path}" is neither a path nor in HDFS. Copy it there, and write hdfs:///PATH.')
    if extra.place == "hdfs" and not extra.path.startswith("hdfs:/"):
        raise ValueError(f'"{extra.path}" is not a whole path. Write hdfs:///PATH.')
    if not extra.path or extra.name in ("", ".", "..") or "/" in extra.name or extra.name.startswith(_NOTES):
        raise ValueError(f'"{value}" names no file in JOB_DIR. Write PATH or PATH#NAME, with no / in NAME.')
    if extra.is_archive and not extra.ending:
        raise ValueError(f'"{extra.path}" is not an archive that YARN unpacks: {", ".join(_ARCHIVE_ENDINGS)}.')
    return text(value).strip()


def extras_of(spec: Spec) -> list[Extra]:
    block = spec.get("yarn", {})
    archives = [parse("archives", each) for each in block.get("archives", [])]
    return [*archives, *(parse("files", each) for each in block.get("files", []))]


def on_controller(spec: Spec) -> list[ControllerFile]:
    local = [each for each in extras_of(spec) if each.place == "controller"]
    return [ControllerFile(f"yarn.{each.key}", each.path, each.name_in_snapshot) for each in local]
