"""The folder that a fetch writes into. It holds one experiment, and a list of the files that fetches have written."""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import json
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, TypedDict

from ...module_utils._job.errors import InvalidJob
from ...module_utils._job.messages import ListedFile
from ...module_utils._store import files
from ...module_utils._store.unpacking import content_of, labelled

_STAMP: tuple[Literal["size", "mtime_ns", "changed_ns"], ...] = ("size", "mtime_ns", "changed_ns")
# What the files of one folder have in common: a run's key, or a sweep's target and base fingerprint.
Experiment = list[str | None]


class WantedFile(ListedFile):
    run: int


class _Heading(TypedDict):
    experiment: Experiment


class _Version(TypedDict):
    """A file as a fetch has written it."""

    size: int
    mtime_ns: int
    changed_ns: int
    point: str
    run: int
    name: str
    digest: str | None


class FetchedFolder:
    """The list is the marker's content, as lines of JSON. The threads of a gang's hosts append to it side by side."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._marker = path / files.IGNORE_MARKER
        self._experiment: _Heading | None = None
        self._versions: dict[str, list[_Version]] = defaultdict(list)
        for line in self._marker.read_bytes().splitlines() if self._marker.is_file() else ():
            try:
                entry = json.loads(line)
                if "experiment" in entry:
                    if self._experiment != entry:
                        self._versions.clear()
                    self._experiment = entry
                else:
                    self._versions[entry["name"]].append(entry)
            except (ValueError, LookupError, TypeError):  # A user's own marker may hold anything.
                continue

    def aside_for(self, experiment: Experiment, runs: dict[str, int], listed: list[ListedFile]) -> Path | None:
        """Where the folder has to move, if it holds another run's files. `runs` is by point, or has only ""."""
        if not os.path.lexists(self.path) or (self.path.is_dir() and set(os.listdir(self.path)) <= {self._marker.name}):
            return None
        if not self._experiment:
            # The first release left an empty marker, as a user may. Its copies have the times of their originals.
            if not (
                self._marker.exists() and any(has_size_and_time(self.path / file["name"], file) for file in listed)
            ):
                raise InvalidJob(
                    f"{self.path} exists and was not made by a fetch. Fetch into another folder, as with -o results."
                )
            return self._free_name("earlier")
        fetched = {(each["point"], each["run"]) for versions in self._versions.values() for each in versions}
        if self._experiment["experiment"] == experiment and all(runs.get(point, run) == run for point, run in fetched):
            return None
        return self._free_name(f"run-{max((run for _, run in fetched), default=0)}")

    def _free_name(self, label: str) -> Path:
        names = (f"{self.path.name}@{label}{f'-{count}' if count > 1 else ''}" for count in itertools.count(1))
        return next(path for path in map(self.path.with_name, names) if not os.path.lexists(path))

    def begin(self, experiment: Experiment) -> None:
        """Make it this experiment's, unless it is already."""
        if not self._experiment or self._experiment["experiment"] != experiment:
            self.path.mkdir(parents=True, exist_ok=True)
            self._append({"experiment": experiment})

    def name_for(self, file: ListedFile) -> tuple[str, bool]:
        """The name under which a file lies or is to lie, and whether it is there already."""
        name = file["name"]
        while True:
            last = next(reversed(self._versions.get(name, [])), None)
            is_known = last is not None and all(last.get(key) == file[key] for key in _STAMP)
            is_current = is_known and has_size_and_time(self.path / name, file)
            if is_current or not self._is_users(name):
                return name, is_current
            name = labelled(name, "fetched")

    def _is_users(self, name: str) -> bool:
        """Whether something has that name which no fetch has written, or which has been changed since."""
        path = self.path / name
        if path.is_symlink() or not path.is_file():
            return os.path.lexists(path)
        sized = [each for each in self._versions.get(name, []) if each["size"] == path.stat().st_size]
        return not sized or content_of(path) not in {each["digest"] for each in sized}

    def put(self, draft: Path, name: str, file: WantedFile) -> None:
        entry = _Version(
            size=file["size"],
            mtime_ns=file["mtime_ns"],
            changed_ns=file["changed_ns"],
            point=file["point"],
            run=file["run"],
            name=name,
            digest=content_of(draft),
        )
        self._append(entry)  # First, or an interrupted fetch would leave a file that seems to be the user's.
        self._versions[name].append(entry)
        draft.replace(self.path / name)

    def _append(self, entry: _Heading | _Version) -> None:
        with self._marker.open("ab", buffering=0) as marker:
            marker.write(b"\n" + json.dumps(entry).encode())


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Have fetches into one folder take turns, as those for two login nodes of a cluster."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # NFS locks no folders.
            folder.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def has_size_and_time(path: Path, file: ListedFile) -> bool:
    return path.is_file() and (path.stat().st_size, path.stat().st_mtime_ns) == (file["size"], file["mtime_ns"])
