"""Which JOB_DIR a new run gets, also when the runs that used it have been removed."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

from .._job import files, job_dir
from .._job.data_root import data_root_of
from .._job.record import counts
from .._job.store import Job, Run
from . import migration
from .ageing import intent_of

_NOTE = "job-dirs.json"


def choose(job: Job, request: dict[str, Any], history: list[dict[str, Any]]) -> str:
    """The path under the data root. `history` has the readable records."""
    kins, resumes = migration.kins(job, request), request["spec"]["resume"]
    for record in reversed(history):
        run = job.run(record["run_number"])
        if resumes or run.kin in kins:
            return str(run.intent["dir"])
    parent = f"{request['place']}/{job.name}"
    own = [f"{parent}/{kin[:12]}" for kin in kins]
    if not job.removed_up_to():
        return own[0]
    root, removed = data_root_of(job.store, request["site"], request["host"]), _removed(job)
    left = [each["dir"] for each in reversed(removed) if resumes or each["kin"] in kins]
    if resumes and not removed:
        left = [f"{parent}/{path.name}" for path in _last_used_first(root / parent)]
    return next((folder for folder in (*left, *own) if (root / folder).is_dir()), own[0])


def remember(job: Job, going: list[Run], purged: list[Path]) -> None:
    """Note the JOB_DIRs of runs that are about to be removed, oldest first."""
    known = {each["kin"]: each for each in _removed(job)}
    for run in going:
        if intent_of(run) and counts(run):
            known.pop(run.kin, None)
            known[run.kin] = {"kin": run.kin, "dir": run.intent["dir"]}
    gone = {path.name for path in purged}
    left = [each for each in known.values() if Path(each["dir"]).name not in gone]
    with contextlib.suppress(OSError):  # A removal has to work on a full disk.
        if left:
            files.replace(job.path / _NOTE, {"runs": left})
        else:
            (job.path / _NOTE).unlink()


def _removed(job: Job) -> list[dict[str, Any]]:
    try:
        return list((files.read(job.path / _NOTE) or {}).get("runs", []))
    except files.UnreadableRecord:
        return []


def _last_used_first(parent: Path) -> list[Path]:
    """For a removal that has left no note, as those of the first release. Each start touches a JOB_DIR's notes."""
    found = [parent / name for name in files.names_in(parent) if not name.startswith(".")]
    used = [path for path in found if (path / job_dir.NOTES).is_dir() and files.names_in(path) != [job_dir.NOTES]]
    return sorted(used, key=lambda path: (path / job_dir.NOTES).stat().st_mtime_ns, reverse=True)
