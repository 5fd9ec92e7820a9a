"""Which of the files that `outputs` matches belong to a run. Runs share a folder, so the time of writing decides."""

from __future__ import annotations

import calendar
import os
import stat
import time
from pathlib import Path
from typing import Any, NamedTuple

from . import files, globs, job_dir
from .store import Run

_SECOND = 10**9


class Listing(NamedTuple):
    files: list[dict[str, Any]]
    left_out: dict[str, str]  # By name, why.
    unmatched: list[str]


class _Period(NamedTuple):
    """The time from a run's beginning in the folder to that of the next."""

    run: Run
    began_ns: int
    note: dict[str, Any]  # Empty for a run of the first release.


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
                # Unlike the other time, this is right after `cp -p`, `tar -x` and `mv`.
                "changed_ns": max(own.st_ctime_ns, status.st_ctime_ns),
                "identity": None,
                "continued_from": None,
            }
        )
    return listing


def _names(root: Path, pattern: str) -> list[str]:
    names = globs.matching(root, [pattern]) if root.is_dir() else []
    return [name for name in names if not name.startswith(job_dir.NOTES + "/")]


def of_run(run: Run, root: Path, patterns: list[str], history: list[Run]) -> Listing:
    """`root` is the run's starting folder, resolved. `history` holds the job's runs under all the host's names."""
    found, authors = matching(root, patterns), _Authors(run, root, history)
    listing = Listing([], found.left_out, found.unmatched)
    for file in found.files:
        why_not = authors.why_not_the_runs(file)
        if why_not:
            listing.left_out[file["name"]] = why_not
        else:
            listing.files.append({**file, **authors.origin_of(file)})
    return listing


class _Authors:
    def __init__(self, run: Run, root: Path, history: list[Run]) -> None:
        self._run = run
        self._root = root
        self._is_elsewhere = job_dir.starts_elsewhere(run.intent)
        self._periods = _periods(run, history)
        self._own = next((period for period in self._periods if period.run.number == run.number), None)
        self._shipped = {} if self._is_elsewhere else files.read(root / job_dir.SHIPPED) or {}
        self._shipped_names = set(self._shipped.get("files", ()))
        # Copying the folder, or `chmod -R`, gives every file a new change time.
        self._clock = "changed_ns" if all(map(_keeps_change_times, self._periods)) else "written_ns"
        self._continued = self._unfinished_before()

    def why_not_the_runs(self, file: dict[str, Any]) -> str | None:
        number = self._run.number
        if self._is_as_shipped(file):
            return f"it was shipped, and run {number} has not written it"
        author = self._author_of(file)
        if author is None:
            return f"it was there before run {number} began" if self._own else f"run {number} has not begun"
        if author.run.number > number:
            return f"the later run {author.run.number} wrote it"
        if self._is_elsewhere and _is_after_the_end(author, file, self._root):
            return f"it was written after run {author.run.number} had ended"
        if author.run.number < number and author.run.number not in self._continued:
            return f"run {author.run.number} wrote it, and run {number} has not"
        return None

    def origin_of(self, file: dict[str, Any]) -> dict[str, Any]:
        """Two hosts give a file the same `identity` only if they share it."""
        author, token = self._author_of(file), self._own and self._own.note.get("token")
        if token and self._is_elsewhere:
            token = f"{token} {file['inode']} {file['changed_ns']}"
        continued = author.run.number if author and author.run.number != self._run.number else None
        return {"identity": token, "continued_from": continued}

    def _author_of(self, file: dict[str, Any]) -> _Period | None:
        begun = [period for period in self._periods if period.began_ns <= file[self._clock]]
        was_new = not self._is_elsewhere and not self._run.job.removed_up_to()
        return next(iter(begun[-1:] or (self._periods[:1] if was_new else ())), None)

    def _is_as_shipped(self, file: dict[str, Any]) -> bool:
        path, name = (self._root / file["name"]).resolve(), file["name"]
        if name not in self._shipped_names or file[self._clock] > (self._root / job_dir.SHIPPED).stat().st_mtime_ns:
            return False
        if "contents" not in self._shipped:  # The first release replaced every shipped file.
            return True
        from .unpacking import content_of  # Most runs get by without its imports.

        return bool(content_of(path) == self._shipped["contents"].get(str(path.relative_to(self._root))))

    def _unfinished_before(self) -> set[int]:
        """A run that succeeds has finished the work of those that stopped short, as a further attempt would."""
        numbers: set[int] = set()
        if _has_succeeded(self._run):
            for period in reversed([period for period in self._periods if period.run.number < self._run.number]):
                if _has_succeeded(period.run) or period.run.intent["job_dir"] != self._run.intent["job_dir"]:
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
            note, outcome = files.read(job_dir.beginning_of(other.intent)), other.read("outcome") or {}
        except files.UnreadableRecord:
            continue
        if note:
            periods.append(_Period(other, note["ns"], note))
        elif any(part.has("start") for each in (other, *_array_tasks(other)) for part in each.attempts()):
            periods.append(_Period(other, _as_ns(max(other.intent["submitted_at"], ended_at)), {}))
        ended_at = max(ended_at, outcome.get("ended_at", ""))
    return periods


def _same_part(whole: Run, run: Run) -> Run | None:
    if not whole.matrix:
        return whole
    index = whole.matrix.index_of(run.intent.get("params", {}))
    return None if index is None else whole.one_task(index)


def _array_tasks(run: Run) -> list[Run]:
    return list(run.tasks()) if run.has_tasks else []


def _keeps_change_times(period: _Period) -> bool:
    if not period.note:
        return False
    status = job_dir.beginning_of(period.run.intent).stat()
    return abs(status.st_ctime_ns - status.st_mtime_ns) < _SECOND // 20


def _is_after_the_end(period: _Period, file: dict[str, Any], root: Path) -> bool:
    outcome = period.run.read("outcome")
    # A scheduler adds its last words to a log such as slurm-123.out.
    if not outcome or any(each and each in file["name"] for each in period.run.native_ids()):
        return False
    status = (period.run.path / "outcome.json").stat()
    # Another file system has another clock, and the record's time is in whole seconds.
    roughly = _as_ns(outcome["ended_at"]) + period.note.get("skew_ns", 0) + 2 * _SECOND
    ended = status.st_mtime_ns if status.st_dev == root.stat().st_dev else roughly
    return bool(min(file["written_ns"], file["changed_ns"]) > ended)


def _has_succeeded(run: Run) -> bool:
    return (run.read("outcome") or {}).get("state") == "succeeded"


def _as_ns(stamp: str) -> int:
    return calendar.timegm(time.strptime(stamp, "%Y-%m-%dT%H:%M:%SZ")) * _SECOND
