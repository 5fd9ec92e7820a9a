"""The few lines that follow a new run: its commit, what has changed, and whether it starts afresh."""

from __future__ import annotations

from ...module_utils._job.errors import JobError, OtherFiles
from ...module_utils._job.matrix import is_sweep
from ...module_utils._job.messages import MANIFEST, Changes, ManifestRequest, Resumption, SubmitReply
from ...module_utils._job.types import Source
from ...module_utils._job.words import commit_of, printable, some
from ...module_utils._store import manifests
from ...module_utils._store.snapshots import Member
from .host import Host
from .play import Call
from .submission import Submission

_MOST_FIELDS = 6
_MOST_FILES_IN_A_CONFLICT = 10
_MOST_FILES_IN_A_CHECK = 50


class Announcer:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._source: Source | None = None
        self._compared: dict[tuple[str | None, str | None], str] = {}

    def announce(self, submission: Submission, host: Host, reply: SubmitReply) -> None:
        comparison = reply["comparison"]
        if comparison is None:
            return
        report, source = self._call.report, reply["record"]["source"]
        if source and source != self._source:  # The jobs of one file mostly share it.
            report.notice(f"Commit {commit_of(source)}.")
        self._source = source
        if changes := comparison["changes"]:
            files = changes["files"]
            if changes["has_other_files"] and self._call.is_check:
                files = self._files_in_a_check(submission, host, changes)
            report.notice(_changed(changes, files))
        if resumption := comparison["resumption"]:
            report.notice(self._start(submission, resumption))

    def _files_in_a_check(self, submission: Submission, host: Host, changes: Changes) -> str:
        """A check uploads nothing, so the last run's list of files has to come here."""
        snapshot = submission.snapshot
        if snapshot and not snapshot["root"]:  # It is a retry, whose snapshot only the host has.
            return changes["files"]
        key = changes["snapshot"], snapshot["digest"] if snapshot else None
        if key not in self._compared:
            before = _members_of(host, changes["snapshot"])
            after = [source.member for source in snapshot["sources"]] if snapshot else []
            self._compared[key] = "" if before is None else manifests.difference(before, after, _MOST_FILES_IN_A_CHECK)
        return self._compared[key]

    def _start(self, submission: Submission, resumption: Resumption) -> str:
        is_check, number = self._call.is_check, resumption.get("run_number")
        if resumption["resumes"]:
            whose = f"run {number}" if number else "a removed run"
            named = submission.job["spec"].get("resume_from", number)
            if number and named != number:
                whose = f"run {named}, which run {number} used last"
            if is_sweep(submission.job["spec"]):
                return f"A point that has run before {'would keep' if is_check else 'keeps'} its JOB_DIR."
            if resumption.get("starts_elsewhere"):
                return f"It {'would keep' if is_check else 'keeps'} the JOB_DIR of {whose}."
            return f"It {'would resume' if is_check else 'resumes'} in the JOB_DIR of {whose}."
        if resumption["starts_elsewhere"]:
            start = f"It {'would get' if is_check else 'gets'} a new JOB_DIR"
        else:
            start = f"It {'would start' if is_check else 'starts'} afresh in a new JOB_DIR"
        resume, resume_from = self._options(submission, number)
        if is_check:
            mend = resume if resumption["is_last"] else resume_from
            return f"{start}. To go on from the checkpoints of run {number}, add {mend}."
        way_back = f"cancel the new run and submit with {resume_from}"
        if not resumption["is_unfinished"]:
            return f"{start}. To go on from run {number} instead, {way_back}."
        # By now the last run is the new one, so `resume` would lead to its empty folder.
        cause = (
            f", since the job has changed and {resume} was not given" if not submission.job["spec"]["resume"] else ""
        )
        return f"{start}{cause}.\nTo go on from the checkpoints of run {number} instead, {way_back}."

    def _options(self, submission: Submission, number: int | None) -> tuple[str, str]:
        """`resume` and `resume_from`, as this user would write them."""
        if not self._call.report.is_for_the_command:
            return "`resume: true`", f"`resume_from: {number}`"
        if "stored" in submission.job:
            return "--set resume=true", f"--set resume_from={number}"
        return "--resume", f"--resume-from {number}"


def with_file_names(conflict: OtherFiles, submission: Submission, host: Host) -> JobError:
    snapshot = submission.snapshot
    if snapshot and not snapshot["root"]:  # It is a retry, whose snapshot only the host has.
        after = _members_of(host, snapshot["digest"])
    else:
        after = [source.member for source in snapshot["sources"]] if snapshot else []
    before = _members_of(host, conflict.snapshot)
    if before is None or after is None:
        return conflict
    return conflict.naming(manifests.difference(before, after, _MOST_FILES_IN_A_CONFLICT))


def _members_of(host: Host, digest: str | None) -> list[Member] | None:
    if not digest:
        return []
    try:
        rows = host.ask(MANIFEST, ManifestRequest(snapshot=digest), is_check=True)["members"]
    except JobError:  # The call has its answer, and only the names are missing.
        return None
    return None if rows is None else [Member(*row) for row in rows]


def _changed(changes: Changes, files: str) -> str:
    named = [files or "files in workdir"] if changes["has_other_files"] else []
    if changes["fields"]:
        fields = printable(some(changes["fields"], _MOST_FIELDS))
        named.append(f"the field{'s' if changes['fields'][1:] else ''} {fields}")
    if not named:
        return f"Its code and settings are those of run {changes['since']}."
    return f"Changed since run {changes['since']}: {'; '.join(named)}."
