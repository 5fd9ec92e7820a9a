"""What is asked of a container runtime, and what the store holds of an image."""

from __future__ import annotations

import csv
import io
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..._job.errors import InvalidJob
from ..._job.typed import NotRequired, TypedDict
from ..builder import Builder
from .fields import Mount, Reference

NOTE = "image.json"


class Stored(TypedDict):
    """An image that has been seen to start."""

    runtime: str
    digest: str
    source: str  # What the runtime is given: a file, a folder or an id.
    options: list[str]  # What it needs on this target.
    has_bash: bool
    archive: NotRequired[str]  # For a node whose runtime lacks it.
    stamp: NotRequired[list[int]]  # The size and time of a source that is the user's own file.


class Way(NamedTuple):
    """One in which an image may start."""

    source: str
    options: list[str]
    archive: str | None = None


class Needs(NamedTuple):
    mounts: list[Mount]
    gpus: int | None  # As the job has asked for them.


class NoAnswer(InvalidJob):
    """A registry could not be asked, as opposed to its saying no."""


class Runtime:
    residents: tuple[bytes, ...] = ()  # The names of its processes that never end by themselves.
    has_own_session = False  # Whether a container leaves its caller's.

    def __init__(self, name: str, unpacks: bool = False) -> None:
        self.name = name
        self.unpacks = unpacks  # An image is to run from a folder, if this runtime has the choice.

    def digest_of(self, reference: Reference, builder: Builder, variables: dict[str, str]) -> str:
        """Where a tag leads now. Raises NoAnswer, or another InvalidJob."""
        raise NotImplementedError

    def ways(self, image: Reference | Path, folder: Path, builder: Builder, variables: dict[str, str]) -> Iterator[Way]:
        """Put the image into the folder. Give the best way first; the next is asked for if that does not start."""
        raise NotImplementedError

    def preparation(self, stored: Stored) -> str:
        """Bash that a node runs before its first container."""
        missing = f"{self.name} is not on this node's PATH. Load it in jobyard_setup, or set jobyard_container.runtime."
        return f"command -v {self.name} >/dev/null || {{ echo {shlex.quote(missing)} >&2; exit 127; }}"

    def command(self, stored: Stored, needs: Needs, options: list[str], argv: list[str]) -> list[str]:
        """It has to pass on the warden's descriptors, and none of the caller's variables."""
        raise NotImplementedError


def mount_options(mounts: list[Mount]) -> list[str]:
    """Both runtimes read the value as a line of CSV, which is the only form that takes any path."""
    options = []
    for mount in mounts:
        line = io.StringIO()
        fields = ["type=bind", f"src={mount.source}", f"dst={mount.target}", *(["ro"] if mount.is_read_only else [])]
        csv.writer(line).writerow(fields)
        options += ["--mount", line.getvalue()[: -len("\r\n")]]
    return options


def has_nvidia() -> bool:
    return os.path.exists("/dev/nvidiactl")


def has_amd() -> bool:
    return os.path.exists("/dev/kfd")
