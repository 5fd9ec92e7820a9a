"""Bringing a run's outputs to the controller."""

from __future__ import annotations

import base64
import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..module_utils._job.errors import InvalidJob, JobError, Unreachable
from ..module_utils._job.matrix import folder_names
from ..module_utils._store import files
from ..module_utils._store.unpacking import labelled
from ._fetched_folder import FetchedFolder, has_size_and_time
from ._paths import typed_path
from ._play import Play
from ._points import chosen
from ._remote import Remote
from ._report import Report

_BATCH_BYTES = 4 << 20
_BATCH_NAME_BYTES = 20_000  # The paths travel in one argument.
_MOST_NAMED = 10  # For each reason why files are left out.


class Fetch:
    """One host's part in a fetch. Its fork waits only for the hosts before it, so any number of forks will do."""

    def __init__(self, remote: Remote, play: Play, report: Report, options: dict[str, Any], holders: list[str]) -> None:
        self._remote = remote
        self._play = play
        self._notes = play.notes
        self._report = report
        self._options = options
        self._holders = holders
        self._job = options["name"]
        self._path = typed_path(remote.base_folder, options["dest"]) / self._job
        self._is_check = bool(remote.task.check_mode)

    def run(self) -> bool:
        """Say whether anything has changed on the controller."""
        me = self._play.me
        listing = self._notes.once(f"outputs {self._job} {me}", self._ask)
        record = listing["record"]
        if "files" in listing:
            chosen(record, self._options.get("point"))
            runs, hosts, note = {"": record["run_number"]}, record["hosts"], "outputs"
            experiment = [record["key"]]
        else:
            record = self._leaders(record)
            points = self._points(record)
            runs = {each["folder"]: each["run_number"] for each in points}
            hosts, note = [host for each in points for host in each["hosts"]], "points"
            here = [each for each in points if (me in each["hosts"] if record["log_host"] else each["hosts"])]
            asked = [[each["folder"], each["run_number"], each["params"]] for each in here]
            listing = self._notes.once(
                f"points {self._job} {me}", lambda: self._ask(points=asked, run=record["run_number"])
            )
            experiment = [record["target"], listing["kin"]]
        givers = [host for host in self._holders if host in hosts] if record["log_host"] else []
        if givers and me not in givers:  # It only leads.
            return False
        earlier = givers[: givers.index(me)] if givers else []
        others = self._notes_of(note, earlier)
        try:
            has_moved = self._notes.once(f"folder {self._job}", lambda: self._prepare(experiment, runs, listing))
            own = [{**file, "run": runs[file["point"]]} for file in listing["files"]]
            delivery = self._notes.once(
                f"delivery {self._job} {me}", lambda: self._deliver(listing, own, others, experiment)
            )
        except OSError as error:
            raise InvalidJob(f"{error.filename or self._path}: {error.strerror}.") from None
        if me == (givers or [me])[-1]:
            self._explain([*others.values(), listing])
        self._report.fetched(str(self._path), delivery["names"])
        return bool(has_moved or delivery["changed"])

    def _ask(self, **more: Any) -> dict[str, Any]:
        request = {key: self._options.get(key) for key in ("name", "run", "outputs")} | more
        return self._remote.call("job_info", {}, "outputs", **request, **self._options["scope"])

    def _notes_of(self, note: str, hosts: list[str]) -> dict[str, Any]:
        found = {}
        for host in hosts:
            if not self._play.has_dropped_out(host):
                with contextlib.suppress(JobError):  # That host's own fork reports it.
                    found[host] = self._notes.wait(f"{note} {self._job} {host}", host)
        return found

    def _leaders(self, record: dict[str, Any]) -> dict[str, Any]:
        """Only a sweep's leader knows where its points have run."""
        leader = record["log_host"]
        if leader in (None, self._play.me):
            return record
        if leader not in self._holders:
            raise Unreachable(f"The sweep's records are on {leader}, which did not answer or is not in this target.")
        return dict(self._notes.wait(f"outputs {self._job} {leader}", leader)["record"])

    def _points(self, record: dict[str, Any]) -> list[dict[str, Any]]:
        folders = folder_names([each["params"] for each in record["points"]])
        places = chosen(record, self._options.get("point"))
        points = [{**record["points"][place], "folder": folders[place]} for place in places]
        missing = {host for each in points for host in each["hosts"]} - set(self._holders)
        if record["log_host"] == self._play.me and missing:
            self._report.warning(f"Some points ran on {', '.join(sorted(missing))}, whose files are not fetched.")
        return points

    def _prepare(self, experiment: list[str], runs: dict[str, int], listing: dict[str, Any]) -> bool:
        """Say whether an earlier experiment's files were in the way."""
        aside = FetchedFolder(self._path).aside_for(experiment, runs, listing["files"])
        if aside and not self._is_check:
            if self._path.is_symlink():  # The user has chosen where the files are to lie, as on a larger disk.
                real = self._path.resolve()
                aside = FetchedFolder(real).aside_for(experiment, runs, listing["files"]) or aside
                real.rename(aside)
                real.mkdir()
            else:
                self._path.rename(aside)
            self._report.notice(f"{self._path} held the files of an earlier fetch. They are now in {aside}.")
        return bool(aside)

    def _deliver(
        self, listing: dict[str, Any], own: list[dict[str, Any]], others: dict[str, Any], experiment: list[str]
    ) -> dict[str, Any]:
        folder, names, stale = FetchedFolder(self._path), {}, []
        for file in self._without_duplicates(listing, own, others):
            name, is_stale = self._place(folder, file)
            names[file["original"]] = name
            stale += [{**file, "name": name}] if is_stale else []
        if stale and not self._is_check:
            size = sum(file["size"] for file in stale)
            self._report.status(f"Fetching {size / 2**20:.1f} MiB from {self._remote.host}")
            folder.begin(experiment)
            for batch in _batches(stale):
                _fetch_batch(self._remote, listing, batch, folder)
        digests = {original: (folder.latest(name) or {}).get("digest") for original, name in names.items()}
        return {"changed": bool(stale), "names": list(names.values()), "digests": digests}

    def _without_duplicates(
        self, listing: dict[str, Any], own: list[dict[str, Any]], others: dict[str, Any]
    ) -> list[dict[str, Any]]:
        """Leave out what an earlier host has too. A file that only shares its name gets this host's name as well."""
        theirs = defaultdict(list)
        for other in others.values():
            for file in other["files"]:
                theirs[file["name"]].append(file)
        own = [
            file
            for file in own
            if not file["identity"] or all(each["identity"] != file["identity"] for each in theirs[file["name"]])
        ]
        alike = [file for file in own if any(each["size"] == file["size"] for each in theirs[file["name"]])]
        deliveries = self._notes_of("delivery", list(others)).values() if alike else ()
        same = set()
        for batch in _batches([{**file, "size": 0} for file in alike]) if alike else ():
            reply = self._remote.ask_runtime(listing, "digests", paths=[file["path"] for file in batch])
            for file, digest in zip(batch, reply["digests"], strict=True):
                if any(each["digests"].get(file["name"]) == digest for each in deliveries):
                    same.add(file["name"])
        me, wanted = self._play.me, [{**file, "original": file["name"]} for file in own if file["name"] not in same]
        differing = [file for file in wanted if theirs[file["name"]]]
        for file in differing:
            file["name"] = labelled(file["name"], me)
        if differing:
            names = _some([file["name"] for file in differing])
            self._report.notice(
                f"{me} has other contents than an earlier host under the same name. Fetched as {names}."
            )
        return wanted

    def _place(self, folder: FetchedFolder, file: dict[str, Any]) -> tuple[str, bool]:
        """The name under which the file lies or is to lie, and whether it has to be copied."""
        name = file["name"]
        while True:
            last = folder.latest(name) or {}
            is_known = all(last.get(key) == file[key] for key in ("size", "mtime_ns", "changed_ns"))
            is_current = is_known and has_size_and_time(folder.path / name, file)
            if is_current or not folder.is_users(name):
                break
            name = labelled(name, "fetched")
        if name != file["name"]:
            self._report.warning(f"{folder.path / file['name']} is yours or has your edits. The job's is in {name}.")
        return name, not is_current

    def _explain(self, listings: list[dict[str, Any]]) -> None:
        given = [file for listing in listings for file in listing["files"]]
        names = {file["name"] for file in given}
        by_reason: dict[str, list[str]] = defaultdict(list)
        for name, reason in {name: why for listing in listings for name, why in listing["left_out"].items()}.items():
            by_reason[reason] += [] if name in names else [name]
        for reason, left_out in by_reason.items():
            for name in left_out[:_MOST_NAMED]:
                self._report.warning(f"{name} was not fetched: {reason}.")
            if left_out[_MOST_NAMED:]:
                self._report.warning(f"The same holds for {len(left_out) - _MOST_NAMED} more files.")
        number = listings[0]["record"]["run_number"]
        for pattern in listings[0]["unmatched"]:
            if all(pattern in listing["unmatched"] for listing in listings):
                self._report.warning(f'outputs: "{pattern}" matches no file of {self._job} (run {number}).')
        continued = sorted({file["name"] for file in given if file["continued_from"]})
        if continued:
            self._report.notice(f"From unfinished runs that run {number} has completed: {_some(continued)}.")


def _some(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + (f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else "")


def _batches(wanted: list[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    """Group small files so that they share a round trip. A large one stands alone."""
    batch: list[dict[str, Any]] = []
    size = name_bytes = 0
    for file in wanted:
        size, name_bytes = size + file["size"], name_bytes + len(ascii(file["path"])) + 20
        if batch and (size > _BATCH_BYTES or name_bytes > _BATCH_NAME_BYTES):
            yield batch
            batch, size, name_bytes = [], file["size"], len(ascii(file["path"]))
        batch.append(file)
    yield batch


def _fetch_batch(remote: Remote, listing: dict[str, Any], batch: list[dict[str, Any]], folder: FetchedFolder) -> None:
    def read(pieces: list[tuple[str, int, int]]) -> list[bytes]:
        reply = remote.ask_runtime(listing, "pieces", pieces=pieces)
        return [base64.b64decode(piece) for piece in reply["pieces"]]

    is_large = batch[0]["size"] > _BATCH_BYTES
    contents = [b""] if is_large else read([(file["path"], 0, file["size"]) for file in batch])
    for file, content in zip(batch, contents, strict=True):
        path = folder.path / file["name"]
        if folder.path.resolve() not in (path.parent.resolve() / path.name).parents or path.name == "..":
            raise InvalidJob(f"{file['name']} would be written outside {folder.path}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with files.draft_beside(path) as draft:
            remote_path = file["path"]
            # sftp and scp read wildcards and quotes in a path.
            if is_large and remote.can_download and all(each.isalnum() or each in "/._-+=@,%" for each in remote_path):
                remote.download(remote_path, draft.absolute())
            else:
                with draft.open("wb") as copy:
                    copy.write(content)
                    for offset in range(0, file["size"] if is_large else 0, _BATCH_BYTES):
                        copy.write(read([(file["path"], offset, _BATCH_BYTES)])[0])
            draft.chmod(file["mode"] & 0o755 | 0o600)
            os.utime(draft, ns=(file["mtime_ns"], file["mtime_ns"]))
            folder.put(draft, file["name"], file)
