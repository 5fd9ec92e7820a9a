"""Bringing a run's outputs to the controller, from all the hosts that have some."""

from __future__ import annotations

import contextlib
from collections import defaultdict

from ...module_utils._job.errors import InvalidJob, NoSuchJob, Unreachable
from ...module_utils._job.matrix import folder_names
from ...module_utils._job.messages import DIGESTS, OUTPUTS, DigestsRequest, ListedFile, OutputsReply, OutputsRequest
from ...module_utils._job.types import Params, Point, Record
from ...module_utils._store.unpacking import labelled
from .copying import copy_files
from .fetched_folder import Experiment, FetchedFolder, WantedFile, locked
from .looking import Search, add_scope
from .options import InfoOptions
from .play import Call
from .points import chosen
from .threads import on_each

_MOST_NAMED = 10  # For each reason why files are left out.


class _ChosenPoint(Point):
    folder: str


class Fetch:
    def __init__(
        self, call: Call, search: Search, options: InfoOptions, outputs: list[str] | None, best: Record | None = None
    ) -> None:
        """`outputs` are globs in place of the run's own. `best` has only the point that a metric has chosen."""
        self._call = call
        self._job = search.subject.name
        self._path = options["dest"] / self._job
        self._point = options.get("point")
        self._best = best
        self._best_folder = ""
        run = best["run_number"] if best else options.get("run")
        self._request = OutputsRequest(name=self._job, run=run, outputs=outputs)
        add_scope(self._request, call, [search])

    def run(self, reader: str, holders: list[str]) -> bool:
        """Say whether anything has changed on the controller."""
        listing = self._ask(reader)
        record = listing["record"]
        self._request["run"] = record["run_number"]
        if "files" in listing:
            chosen(record, self._point)
            experiment, runs = [record["key"]], {"": record["run_number"]}
            listings = self._of_gang(reader, listing, holders)
        else:
            points = self._points(reader, record, holders)
            experiment = [record["target"], listing["base_fingerprint"]]
            runs = {point["folder"]: point["run_number"] for point in points}
            listings = self._of_sweep(reader, record, points, holders)
        try:
            with contextlib.nullcontext() if self._call.is_check else locked(self._path.parent):
                has_moved = self._move_aside(experiment, runs, listings)
                has_copied = self._copy(experiment, runs, listings)
        except OSError as error:
            raise InvalidJob(f"{error.filename or self._path}: {error.strerror}.") from None
        self._explain(record, list(listings.values()))
        return has_moved or has_copied

    def _ask(self, host: str, points: list[tuple[str, int, Params]] | None = None) -> OutputsReply:
        request: OutputsRequest = self._request if points is None else {**self._request, "points": points}
        return self._call.play.host(host).ask(OUTPUTS, request)

    def _of_gang(self, reader: str, listing: OutputsReply, holders: list[str]) -> dict[str, OutputsReply]:
        record = listing["record"]
        members = [host for host in holders if host in record["hosts"]] if record["log_host"] else []
        listings = {}
        for host, answer in on_each(members, lambda host: listing if host == reader else self._ask(host)).items():
            with contextlib.suppress(NoSuchJob):  # The run has ended before this member came.
                listings[host] = answer.result()
        return listings or {reader: listing}

    def _points(self, reader: str, record: Record, holders: list[str]) -> list[_ChosenPoint]:
        """Only a sweep's leader knows where its points have run."""
        leader = record["log_host"]
        if leader not in (None, reader):
            raise Unreachable(f"The sweep's records are on {leader}, which did not answer or is not in this target.")
        folders = folder_names([point["params"] for point in record["points"]])
        points: list[_ChosenPoint] = [
            {**record["points"][each], "folder": folders[each]} for each in chosen(record, self._point)
        ]
        if self._best:
            points = [point for point in points if point["params"] == self._best["points"][0]["params"]]
            self._best_folder = points[0]["folder"]
        missing = {host for point in points for host in point["hosts"]} - set(holders)
        if leader and missing:
            self._call.report.warning(f"Some points ran on {', '.join(sorted(missing))}, whose files are not fetched.")
        return points

    def _of_sweep(
        self, reader: str, record: Record, points: list[_ChosenPoint], holders: list[str]
    ) -> dict[str, OutputsReply]:
        asked = defaultdict(list)
        for point in points:
            # Under a scheduler, the host that is asked sees the files of all that have begun.
            hosts = [reader] if point["hosts"] and not record["log_host"] else point["hosts"]
            for host in hosts:
                asked[host].append((point["folder"], point["run_number"], point["params"]))
        hosts = [host for host in holders if host in asked] or [reader]
        answers = on_each(hosts, lambda host: self._ask(host, points=asked.get(host, [])))
        return {host: answer.result() for host, answer in answers.items()}

    def _move_aside(self, experiment: Experiment, runs: dict[str, int], listings: dict[str, OutputsReply]) -> bool:
        """Say whether an earlier experiment's files were in the way."""
        files = [file for listing in listings.values() for file in listing["files"]]
        aside = FetchedFolder(self._path).aside_for(experiment, runs, files)
        if aside and not self._call.is_check:
            if self._path.is_symlink():  # The user has chosen where the files are to lie, as on a larger disk.
                real = self._path.resolve()
                aside = FetchedFolder(real).aside_for(experiment, runs, files) or aside
                real.rename(aside)
                real.mkdir()
            else:
                self._path.rename(aside)
            self._call.report.notice(f"{self._path} held the files of an earlier fetch. They are now in {aside}.")
        return bool(aside)

    def _copy(self, experiment: Experiment, runs: dict[str, int], listings: dict[str, OutputsReply]) -> bool:
        folder, names = FetchedFolder(self._path), []
        stale: dict[str, list[WantedFile]] = defaultdict(list)
        for host, file in self._without_duplicates(listings):
            name, is_current = folder.name_for(file)
            if name != file["name"]:
                edited = folder.path / file["name"]
                self._call.report.warning(f"{edited} is yours or has your edits. The job's is in {name}.")
            names.append(name)
            if not is_current:
                stale[host].append({**file, "name": name, "run": runs[file["point"]]})
        if stale and not self._call.is_check:
            size = sum(file["size"] for files in stale.values() for file in files)
            amount = f"{size / 2**20:.1f} MiB" if size > 1 << 20 else "files"
            self._call.report.status(f"Fetching {amount} from {_some(list(stale))}")
            folder.begin(experiment)
            for copying in on_each(stale, lambda host: copy_files(self._call, host, stale[host], folder)).values():
                copying.result()
        within = [name.removeprefix(f"{self._best_folder}/") for name in names]
        self._call.report.fetched(str(self._path / self._best_folder), within)
        return bool(stale)

    def _without_duplicates(self, listings: dict[str, OutputsReply]) -> list[tuple[str, ListedFile]]:
        """Leave out what an earlier host has too. A file that only shares its name gets its host's name as well."""
        by_name: dict[str, list[tuple[str, ListedFile]]] = defaultdict(list)
        for host, listing in listings.items():
            for file in listing["files"]:
                copies = by_name[file["name"]]
                # On a shared file system, they are one file.
                if not file["identity"] or all(each["identity"] != file["identity"] for _, each in copies):
                    copies.append((host, file))
        digests = self._digests_of_equal_sizes(by_name)
        wanted, renamed = [], defaultdict(list)
        for (first_host, first), *others in by_name.values():
            wanted.append((first_host, first))
            seen = {digests.get((first_host, first["path"]))} - {None}
            for host, file in others:
                digest = digests.get((host, file["path"]))
                if digest is None or digest not in seen:
                    seen.add(digest)
                    wanted.append((host, {**file, "name": labelled(file["name"], host)}))
                    renamed[host].append(labelled(file["name"], host))
        for host, names in renamed.items():
            self._call.report.notice(
                f"{host} has other contents than an earlier host under the same name. Fetched as {_some(names)}."
            )
        return wanted

    def _digests_of_equal_sizes(
        self, by_name: dict[str, list[tuple[str, ListedFile]]]
    ) -> dict[tuple[str, str], str | None]:
        """By host and path."""
        paths = defaultdict(list)
        for copies in by_name.values():
            sizes = [file["size"] for _, file in copies]
            for host, file in copies:
                if sizes.count(file["size"]) > 1:
                    paths[host].append(file["path"])
        answers = on_each(
            paths, lambda host: self._call.play.host(host).ask(DIGESTS, DigestsRequest(paths=paths[host]))
        )
        return {
            (host, path): digest
            for host, answer in answers.items()
            for path, digest in zip(paths[host], answer.result()["digests"], strict=True)
        }

    def _explain(self, record: Record, listings: list[OutputsReply]) -> None:
        report, number = self._call.report, record["run_number"]
        given = [file for listing in listings for file in listing["files"]]
        names = {file["name"] for file in given}
        by_reason = defaultdict(list)
        for name, reason in {name: why for listing in listings for name, why in listing["left_out"].items()}.items():
            if name not in names:
                by_reason[reason].append(name)
        for reason, left_out in by_reason.items():
            for name in left_out[:_MOST_NAMED]:
                report.warning(f"{name} was not fetched: {reason}.")
            if len(left_out) > _MOST_NAMED:
                report.warning(f"The same holds for {len(left_out) - _MOST_NAMED} more files.")
        for pattern in listings[0]["unmatched"]:
            if all(pattern in listing["unmatched"] for listing in listings):
                kept = "" if record["job_dir"] else " Of its scratch space, only what outputs matched has been kept."
                report.warning(f'outputs: "{pattern}" matches no file of {self._job} (run {number}).{kept}')
        continued = sorted({file["name"] for file in given if file["continued_from"]})
        if continued:
            report.notice(f"From unfinished runs that run {number} has completed: {_some(continued)}.")


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
