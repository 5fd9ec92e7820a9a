"""Which JOB_DIR a new run gets, also when the runs that used it have been removed."""

from __future__ import annotations

import contextlib
from pathlib import Path

from .._job.errors import InvalidJob
from .._job.messages import SubmitRequest
from .._job.typed import NotRequired, TypedDict
from .._job.types import Record, Spec
from .._job.words import some
from .._store import files, job_dir
from .._store.data_root import data_root_of
from .._store.project import Project, is_same
from .._store.record import counts, may_have_worked, record_of
from .._store.store import Run, StoredJob
from . import migration
from .ageing import intent_of

_NOTE = "job-dirs.json"


class _Removed(TypedDict):
    kin: str  # The run's base fingerprint.
    dir: str
    project: Project | None
    has_worked: NotRequired[bool]


class _Note(TypedDict):
    runs: list[_Removed]


def choose(job: StoredJob, request: SubmitRequest, known: list[tuple[Run, Record]]) -> str:
    """The path under the data root. `known` has the readable runs."""
    base_fingerprints, resumes = migration.base_fingerprints(job, request), request["spec"]["resume"]
    earlier = [run for run, _ in known]
    named = named_by(request["spec"], earlier)
    if named:
        return named
    removed = _removed(job) if job.removed_up_to() else []
    taken = set() if resumes else _taken_over(base_fingerprints, removed, known)
    for run in reversed(earlier):
        if resumes or (run.base_fingerprint in base_fingerprints and Path(run.intent["dir"]).name not in taken):
            return run.intent["dir"]
    parent = f"{request['target_folder']}/{job.name}"
    own = [f"{parent}/{base_fingerprint[:12]}" for base_fingerprint in base_fingerprints]
    if job.removed_up_to():
        taken |= of_other_projects(job, request["spec"].get("_project"))
        root = data_root_of(job.store, request["site"], request["host"])
        left = [each["dir"] for each in reversed(removed) if resumes or each["kin"] in base_fingerprints]
        if resumes and not removed:
            left = [f"{parent}/{path.name}" for path in _last_used_first(root / parent)]
        for folder in (*left, *own):
            if Path(folder).name not in taken and (root / folder).is_dir():
                return folder
    last_number = max([job.removed_up_to(), *(run.number for run in earlier)])
    return f"{own[0]}-{last_number}" if Path(own[0]).name in taken else own[0]


def _taken_over(base_fingerprints: list[str], removed: list[_Removed], known: list[tuple[Run, Record]]) -> set[str]:
    """The names of the JOB_DIRs in which another job has worked last. Their checkpoints are now that job's."""
    uses = [(each["dir"], each["kin"], each.get("has_worked", True)) for each in removed]
    uses += [(run.intent["dir"], run.base_fingerprint, may_have_worked(record)) for run, record in known]
    last_user = {
        Path(folder).name: user for folder, user, has_worked in uses if has_worked or user in base_fingerprints
    }
    return {name for name, user in last_user.items() if user not in base_fingerprints}


def named_by(spec: Spec, earlier: list[Run]) -> str | None:
    """The JOB_DIR that the job's `resume_from` means, if it has that."""
    if "resume_from" not in spec:
        return None
    for run in reversed(earlier):
        if run.number == spec["resume_from"]:
            return run.intent["dir"]
    known = some([str(run.number) for run in reversed(earlier)])
    mend = f"Name one of its runs ({known}), or leave it out." if earlier else "It has none, so leave it out."
    raise InvalidJob(f"resume_from: {spec['name']} has no run {spec['resume_from']} here. {mend}")


def of_other_projects(job: StoredJob, own: Project | None) -> set[str]:
    """The names of the JOB_DIRs that another project has left behind, when it had the job's name."""
    noted = [(each["dir"], each.get("project")) for each in _removed(job)]
    return {Path(folder).name for folder, project in noted if own and project and not is_same(own, project)}


def remember(job: StoredJob, going: list[Run], purged: list[Path]) -> None:
    """Note the JOB_DIRs of runs that are about to be removed, oldest first."""
    known = {(each["kin"], each["dir"]): each for each in _removed(job)}
    for run in going:
        if intent_of(run) and counts(run):
            folder, project = run.intent["dir"], run.intent["spec"].get("_project")
            before = known.pop((run.base_fingerprint, folder), None)
            known[run.base_fingerprint, folder] = {
                "kin": run.base_fingerprint,
                "dir": folder,
                "project": project,
                "has_worked": bool(before and before.get("has_worked", True)) or may_have_worked(record_of(run)),
            }
    gone = {path.name for path in purged}
    left = [each for each in known.values() if Path(each["dir"]).name not in gone]
    with contextlib.suppress(OSError):  # A removal has to work on a full disk.
        if left:
            files.replace(job.path / _NOTE, _Note(runs=left))
        else:
            (job.path / _NOTE).unlink()


def _removed(job: StoredJob) -> list[_Removed]:
    try:
        note = files.read(job.path / _NOTE, _Note)
    except files.UnreadableRecord:
        return []
    return note.get("runs", []) if note else []


def _last_used_first(parent: Path) -> list[Path]:
    """For a removal that has left no note, as those of the first release. Each start touches a JOB_DIR's notes."""
    found = [parent / name for name in files.names_in(parent) if not name.startswith(".")]
    used = [path for path in found if (path / job_dir.NOTES).is_dir() and files.names_in(path) != [job_dir.NOTES]]
    return sorted(used, key=lambda path: (path / job_dir.NOTES).stat().st_mtime_ns, reverse=True)
