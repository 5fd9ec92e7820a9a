"""Which of the files that `outputs` matches belong to a run. Runs share a folder, so the time of writing decides."""

from __future__ import annotations

import calendar
import math
import os
import stat
import time
from pathlib import Path
from typing import NamedTuple

from .._job import globs
from .._job.types import Outcome, OutputFile, SnapshotNote
from . import files, job_dir, sharing
from .job_dir import Beginning
from .store import Run

_SECOND = 10**9


class Listing(NamedTuple):
    files: list[OutputFile]
    left_out: dict[str, str]  # By name, why.
    unmatched: list[str]


class _Period(NamedTuple):
    """The time from a run's beginning in the folder to that of the next."""

    run: Run
    began_ns: int
    ended_ns: float  # When the run ended, which is infinite until then.
    note: Beginning | None  # None for a run of the first release.
    has_succeeded: bool
    keeps_change_times: bool

    def had_ended(self, name: str, moment: int) -> bool:
        # A scheduler adds its last words to a log such as slurm-123.out.
        return moment > self.ended_ns and not any(each and each in name for each in self.run.native_ids())


def matching(root: Path, patterns: list[str]) -> Listing:
    """Whoever wrote them."""
    matches = {pattern: _names(root, pattern) for pattern in patterns}
    listing = Listing([], {}, [pattern for pattern, names in matches.items() if not names])
    for name in sorted({name for names in matches.values() for name in names}):
        try:
            real, own = (root / name).resolve(), (root / name).lstat()
            status = real.stat()
        except (OSError, RuntimeError):  # It dangles or loops, or a running job has just deleted it.
            if os.path.lexists(root / name):
                listing.left_out[name] = "it is a link that leads nowhere"
            continue
        # A link such as best.pt is worth having, but only if it stays inside.
        if root not in real.parents or not stat.S_ISREG(status.st_mode):
            listing.left_out[name] = "it is not a file, or it is a link that leads outside"
            continue
        listing.files.append(
            {
                "name": name,
                "size": status.st_size,
                "mtime_ns": status.st_mtime_ns,
                "mode": status.st_mode,
                "inode": status.st_ino,
                "written_ns": max(own.st_mtime_ns, status.st_mtime_ns),
                "changed_ns": max(own.st_ctime_ns, status.st_ctime_ns),
                "identity": None,
                "continued_from": None,
            }
        )
    return listing


def may_have_found(run: Run, root: Path, name: str, history: list[Run]) -> bool:
    """Whether the file may have been there before the run began, so that the run has only added to it."""
    if job_dir.starts_elsewhere(run.intent) or run.job.removed_up_to():
        return True
    shipped = files.read(root / job_dir.SHIPPED, SnapshotNote)
    is_shipped = shipped is not None and name in shipped["files"]
    return is_shipped or any(period.run.number < run.number for period in _periods(run, history))


def _names(root: Path, pattern: str) -> list[str]:
    names = globs.matching(root, [pattern]) if root.is_dir() else []
    return [name for name in names if not name.startswith(job_dir.NOTES + "/")]


def of_run(run: Run, root: Path, patterns: list[str], history: list[Run]) -> Listing:
    """`root` is the run's starting folder, resolved. `history` holds the job's runs under all the host's names."""
    found, authors = matching(root, patterns), _Authors(run, root, history)
    listing = Listing([], found.left_out, found.unmatched)
    shared = {} if job_dir.starts_elsewhere(run.intent) else sharing.shared_in(root)
    for file in (_with_own_times(file, root, shared) for file in found.files):
        why_not = authors.why_not_the_runs(file)
        if why_not:
            listing.left_out[file["name"]] = why_not
        else:
            listing.files.append(authors.with_origin(file))
    return listing


def _with_own_times(file: OutputFile, root: Path, shared: dict[str, tuple[int, int]]) -> OutputFile:
    """A shared file has the times of whichever folder has had it first, or has linked it last."""
    path = root / file["name"]
    own = shared.get(os.path.relpath(os.path.realpath(path), root)) if shared else None
    if not own or file["mode"] & 0o222:
        return file
    mode, written = own
    changed = written
    if path.is_symlink():
        written, changed = max(written, path.lstat().st_mtime_ns), max(changed, path.lstat().st_ctime_ns)
    return {**file, "mode": stat.S_IFREG | mode, "written_ns": written, "changed_ns": changed}


class _Authors:
    def __init__(self, run: Run, root: Path, history: list[Run]) -> None:
        self._run = run
        self._root = root
        self._is_elsewhere = job_dir.starts_elsewhere(run.intent)
        self._periods = _periods(run, history) if root.is_dir() else []
        self._own = next((period for period in self._periods if period.run.number == run.number), None)
        self._shipped = None if self._is_elsewhere else files.read(root / job_dir.SHIPPED, SnapshotNote)
        self._shipped_names = set(self._shipped["files"] if self._shipped else ())
        self._continued = self._unfinished_before()

    def why_not_the_runs(self, file: OutputFile) -> str | None:
        number = self._run.number
        if self._is_as_shipped(file):
            return f"it was shipped, and run {number} has not written it"
        author = self._author_of(file)
        if author is None:
            return f"it was there before run {number} began" if self._own else f"run {number} has not begun"
        if author.run.number > number:
            return f"the later run {author.run.number} wrote it"
        if self._is_elsewhere and author.had_ended(file["name"], self._arrival_of(file)):
            return f"it was written after run {author.run.number} had ended"
        if author.run.number < number and author.run.number not in self._continued:
            return f"run {author.run.number} wrote it, and run {number} has not"
        return None

    def with_origin(self, file: OutputFile) -> OutputFile:
        author = self._author_of(file)
        token = self._own.note.get("token") if self._own and self._own.note else None
        if token and self._is_elsewhere:
            token = f"{token} {file['inode']} {file['changed_ns']}"
        continued = author.run.number if author and author.run.number != self._run.number else None
        return {**file, "identity": token, "continued_from": continued}

    def _author_of(self, file: OutputFile) -> _Period | None:
        author = self._period_at(self._arrival_of(file))
        if author is None and self._periods and not self._is_elsewhere and not self._run.job.removed_up_to():
            return self._periods[0]  # The folder was new, so nobody wrote before it.
        return author

    def _arrival_of(self, file: OutputFile) -> int:
        """When the content came to lie here. `cp -p` sets only the change time, but so do `chmod` and `ln`."""
        name, changed = file["name"], file["changed_ns"]
        written = min(file["written_ns"], changed)
        changer, writer = self._period_at(changed), self._period_at(written)
        if changer is None or not changer.keeps_change_times or changer.had_ended(name, changed):
            return written
        # An earlier run's result must not pass for that of a run which may have got no further than a `chmod`.
        if writer and not writer.had_ended(name, written) and not changer.has_succeeded:
            return written
        return changed

    def _period_at(self, moment: int) -> _Period | None:
        return next((period for period in reversed(self._periods) if period.began_ns <= moment), None)

    def _is_as_shipped(self, file: OutputFile) -> bool:
        path, name = (self._root / file["name"]).resolve(), file["name"]
        if not self._shipped or name not in self._shipped_names:
            return False
        shipped_ns = (self._root / job_dir.SHIPPED).stat().st_mtime_ns
        if "contents" not in self._shipped:  # The first release replaced every shipped file.
            return self._arrival_of(file) <= shipped_ns
        if file["written_ns"] > shipped_ns:
            return False
        from .unpacking import content_of  # Most runs get by without its imports.

        return content_of(path) == self._shipped["contents"].get(str(path.relative_to(self._root)))

    def _unfinished_before(self) -> set[int]:
        """A run that succeeds has finished the work of those that stopped short, as a further attempt would."""
        numbers: set[int] = set()
        if self._own and self._own.has_succeeded:
            for period in reversed([period for period in self._periods if period.run.number < self._run.number]):
                if period.has_succeeded or period.run.intent["job_dir"] != self._run.intent["job_dir"]:
                    break
                numbers.add(period.run.number)
        return numbers


def _periods(run: Run, history: list[Run]) -> list[_Period]:
    """Those of the job's runs that have begun in this run's starting folder."""
    folder, periods, ended_at = job_dir.starting_folder(run.intent), [], ""
    for whole in history:
        try:
            other = run if whole.path == run.whole.path else _same_part(whole, run)
            if other is None or job_dir.starting_folder(other.intent) != folder:
                continue
            note, outcome = files.read(job_dir.beginning_of(other.intent), Beginning), other.read("outcome")
        except files.UnreadableRecord:
            continue
        if note:
            periods.append(_period(other, note["ns"], note, outcome))
        elif any(part.has("start") for each in (other, *_array_tasks(other)) for part in each.attempts()):
            periods.append(_period(other, _as_ns(max(other.intent["submitted_at"], ended_at)), None, outcome))
        if outcome:
            ended_at = max(ended_at, outcome.get("ended_at", ""))
    return periods


def _period(run: Run, began_ns: int, note: Beginning | None, outcome: Outcome | None) -> _Period:
    return _Period(
        run,
        began_ns,
        ended_ns=_end_of(run, note, outcome) if outcome else math.inf,
        note=note,
        has_succeeded=outcome is not None and outcome["state"] == "succeeded",
        keeps_change_times=bool(note) and _keeps_change_times(run),
    )


def _same_part(whole: Run, run: Run) -> Run | None:
    if not whole.matrix:
        return whole
    index = whole.matrix.index_of(run.intent.get("params", {}))
    return None if index is None else whole.one_task(index)


def _array_tasks(run: Run) -> list[Run]:
    return list(run.tasks()) if run.has_tasks else []


def _keeps_change_times(run: Run) -> bool:
    """Copying the folder, or `chmod -R`, gives every file a new change time, and the run's note too."""
    status = job_dir.beginning_of(run.intent).stat()
    return abs(status.st_ctime_ns - status.st_mtime_ns) < _SECOND // 20


def _end_of(run: Run, note: Beginning | None, outcome: Outcome) -> int:
    status = (run.path / "outcome.json").stat()
    if status.st_dev == job_dir.starting_folder(run.intent).stat().st_dev:
        return status.st_mtime_ns
    # Another file system has another clock, and the record's time is in whole seconds.
    return _as_ns(outcome["ended_at"]) + (note.get("skew_ns", 0) if note else 0) + 2 * _SECOND


def _as_ns(stamp: str) -> int:
    return calendar.timegm(time.strptime(stamp, "%Y-%m-%dT%H:%M:%SZ")) * _SECOND
