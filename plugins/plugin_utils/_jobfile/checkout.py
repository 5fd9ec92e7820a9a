"""The commit that a job is submitted from, and whether its files are that commit's."""

from __future__ import annotations

from pathlib import Path

from ...module_utils._job.types import Source
from ...module_utils._job.words import printable
from . import git
from .loading import LoadedJob, workdir_of
from .snapshot import Snapshot


def folder_of(job: LoadedJob) -> Path | None:
    """Where its code is. A stored job keeps the source that it has noted."""
    if "stored" in job:
        return None
    if "workdir" in job["spec"]:
        return workdir_of(job)
    return Path(job["folder"]).resolve() if job["file"] else None


def source_in(folder: Path, snapshot: Snapshot | None) -> Source | None:
    """None unless the folder is part of a repository that has a commit."""
    top = git.top_of(folder)
    if top is None:
        return None
    # Without the first option, git would take the index's lock, and fail a commit that the user makes meanwhile.
    status = git.ask(
        top,
        *("--no-optional-locks", "status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"),
        *("--untracked-files=normal", "--ignored=matching", "--ignore-submodules=untracked"),
    )
    by_kind: dict[str, list[str]] = {}
    for entry in filter(None, status.split("\0")):
        by_kind.setdefault(entry[0], []).append(entry[2:])
    headers = dict(header.split(" ", 1) for header in by_kind.pop("#", ()))
    ignored, untracked = by_kind.pop("!", []), by_kind.pop("?", [])
    commit, branch = headers.get("branch.oid", "(initial)"), headers.get("branch.head", "(detached)")
    if commit == "(initial)" or any(folder.is_relative_to(top / name) for name in ignored):
        return None
    return {
        "commit": commit,
        "branch": None if branch == "(detached)" else printable(branch),
        "dirty": bool(by_kind) or _ships_any(snapshot, [f"{top}/{name}" for name in untracked]),
    }


def _ships_any(snapshot: Snapshot | None, paths: list[str]) -> bool:
    """An untracked file that the job never sees, such as a fetched result, does not make its code differ."""
    if not snapshot or not paths:
        return False
    files, folders = set(paths), tuple(path for path in paths if path.endswith("/"))
    return any(path in files or path.startswith(folders) for path in (str(each.path) for each in snapshot["sources"]))
