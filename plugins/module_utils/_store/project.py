"""Whose job a name is. A project guards a name against job files of other projects; it does not divide names."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterable

from .._job.errors import Conflict
from .._job.types import Project as Project
from .files import UnreadableRecord
from .store import Run


def named(name: str) -> Project:
    return {"name": name, "folder": None, "remote": None, "root_commit": None}


def is_same(one: Project, other: Project) -> bool:
    if one["root_commit"] and other["root_commit"]:
        if one["root_commit"] == other["root_commit"]:
            return one["folder"] == other["folder"]
        if not (one["remote"] and other["remote"]):  # Then a name is only that of a checkout, such as `code`.
            return False
    return one["name"] == other["name"]


def owner_of(latest_first: Iterable[Run]) -> Project | None:
    """That of the latest run which has noted one."""
    for run in latest_first:
        with contextlib.suppress(UnreadableRecord):
            noted = run.intent["spec"].get("_project")
            if noted:
                return noted
    return None


def guard(job_name: str, own: Project | None, owners: Iterable[Project | None]) -> None:
    for owner in owners:
        if own and owner and not is_same(own, owner):
            other = "another project called" if owner["name"] == own["name"] else "the project"
            value = owner["name"] if re.fullmatch(r"\w[\w./-]*", owner["name"]) else json.dumps(owner["name"])
            raise Conflict(
                f"The job {job_name} belongs to {other} {owner['name']}, and this one is of {own['name']}.\n"
                f"Give this job another name, or free the name with `jobyard remove {job_name}`. "
                f"If both are one project, add this line to the job:\n  project: {value}"
            )
