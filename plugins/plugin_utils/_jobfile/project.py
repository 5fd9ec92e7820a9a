"""Finding out which project a job is of."""

from __future__ import annotations

import re
from functools import lru_cache
from pathlib import Path

from ...module_utils._job.words import printable
from ...module_utils._store.project import Project, named
from . import git
from .loading import LoadedJob, workdir_of


def project_of(job: LoadedJob) -> Project | None:
    """None if the job has nothing to tell it by. A stored job keeps the one that it has noted."""
    if "project" in job["spec"]:
        return named(job["spec"]["project"])
    if job["file"]:
        return _of_folder(Path(job["folder"]).resolve())
    return _of_folder(workdir_of(job)) if "workdir" in job["spec"] and "stored" not in job else None


def with_project(job: LoadedJob) -> LoadedJob:
    project = project_of(job)
    return {**job, "spec": {**job["spec"], "_project": project}} if project else job


def _of_folder(folder: Path) -> Project:
    top = git.top_of(folder)
    if top is None:
        return named(printable(folder.name) or "/")
    return _in_repository(folder, top, (top / ".git").stat().st_ctime_ns)


@lru_cache(maxsize=1024)
def _in_repository(folder: Path, top: Path, _changed_at: int) -> Project:
    """Git is slow to ask. A session may outlast the answer, but a commit or a new remote changes `.git` itself."""
    remote = _remote_of(top)
    is_whole = _git(top, "rev-parse", "--is-shallow-repository") == ["false"]
    # A history that was merged in later has a root of its own.
    roots = _git(top, "rev-list", "--first-parent", "--max-parents=0", "HEAD") if is_whole else []
    within = folder.relative_to(top)
    return {
        "name": printable(str((remote or top.name) / within)),
        "folder": printable(str(within)),
        "remote": remote,
        "root_commit": roots[0] if roots else None,
    }


def _remote_of(top: Path) -> str | None:
    settings = [line.partition(" ") for line in _git(top, "config", "--get-regexp", r"^remote\..*\.url$")]
    urls = {key: url for key, _, url in settings}
    url = urls.get("remote.origin.url") or next(iter(urls.values()), "")
    path = re.sub(r"^\w[\w+.-]*://[^/]*|[?#].*", "", url)  # Both ends may hold a token.
    return printable(re.split("[/:]", re.sub(r"/*(\.git)?/*$", "", path))[-1]) or None


def _git(top: Path, *arguments: str) -> list[str]:
    return git.ask(top, *arguments).splitlines()
