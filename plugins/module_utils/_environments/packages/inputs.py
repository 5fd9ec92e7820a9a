"""What the controller has read from a job's `packages`. It reaches the builder alone, and is never stored."""

from __future__ import annotations

import re
from typing import Dict

from ..._job.typed import NotRequired, TypedDict

PREFIX, RESOLUTION = "env", "resolution.json"  # In a build's folder.
VARIABLE = re.compile(r"\$\{(\w+)\}")  # In a requirement or a channel.
Versions = Dict[str, str]  # By the package's name.


class OwnPackage(TypedDict):
    """One of the project's own. Its code comes from each run's snapshot."""

    name: str
    version: str
    folder: str  # From which it is imported, under JOB_DIR.
    entry_points: dict[str, dict[str, str]]  # By group.


class UvProject(TypedDict):
    files: dict[str, str]  # Its pyproject.toml and uv.lock, and those of the local packages, by relative path.
    folder: str  # Among those, the project's.
    is_locked: bool
    groups: list[str]  # Those that `uv sync` would install.
    local_names: list[str]


class Conda(TypedDict):
    channels: list[str]
    dependencies: list[str]
    variables: dict[str, str]


class Inputs(TypedDict):
    python: str | None  # A version, or a range of them.
    own: list[OwnPackage]
    requirements: str
    constraints: str
    project: NotRequired[UvProject]  # In place of those two.
    conda: NotRequired[Conda]


class Resolution(TypedDict):
    """The record's `environment.packages`."""

    python: str | None  # A conda environment may have none.
    versions: Versions
    conda: NotRequired[Versions]


class Platform(TypedDict):
    """What the controller has to fetch for."""

    machine: str
    glibc: str | None  # None stands for musl.
    python: NotRequired[str]
    pinned: NotRequired[Versions]
    variables: NotRequired[dict[str, str]]  # Those that choose among the packages.


def texts_of(inputs: Inputs) -> list[str]:
    """All that may hold a URL."""
    project_files = inputs["project"]["files"].values() if "project" in inputs else ()
    channels = inputs["conda"]["channels"] if "conda" in inputs else ()
    return [inputs["requirements"], inputs["constraints"], *project_files, *channels]
