"""Cancelling, removing and retrying jobs. The options are those of the module job_control."""

from __future__ import annotations

from typing import cast

from ...module_utils._job import fields
from ...module_utils._job.blocks import FILE_FIELDS
from ...module_utils._job.errors import InvalidJob, NoSuchJob, Unreachable
from ...module_utils._job.messages import (
    CANCEL,
    PRUNE,
    REMOVE,
    STORED,
    ControlReply,
    ControlRequest,
    DiskRow,
    JobRequest,
    PruneRequest,
    StoredReply,
)
from ...module_utils._job.types import Derived, Spec
from ...module_utils._job.units import seconds
from .._jobfile.loading import LoadedJob
from .._jobfile.overrides import with_settings
from .._jobfile.project import with_project
from .launch import launch
from .looking import Search, Subject, add_scope, look_for, submitted
from .options import ControlOptions
from .play import Call, Result, about
from .reading import ask_about, ask_all_hosts
from .submission import Submission, Target, targets_of
from .threads import on_each

_FIXED_BY_THE_STORED_RUN = ("name", "target", "workdir", "include", "packages", "python", *FILE_FIELDS)


def cancel_or_remove(call: Call, subjects: list[Subject], options: ControlOptions) -> Result:
    """`subjects` has successors first, or the end of their predecessors would fail them."""
    operation, searches = options["operation"], look_for(call, subjects)

    def hosts_of(search: Search) -> list[str]:
        # One host refuses to remove an active job, while the others could already be purging its files.
        return [search.reader()] if operation == "remove" and search.is_active() else search.holders()

    def request(name: str) -> ControlRequest:
        return {"name": name, "force": options["force"], "purge": options["purge"]}

    names = submitted(searches, hosts_of)
    found = ask_about(call, searches, names, CANCEL if operation == "cancel" else REMOVE, request)
    result = _reported(call, {host: list(replies.values()) for host, replies in found.items()}, len(subjects) == 1)
    result.changed = any(record["changed"] for record in result.records)
    for name, state in {record["name"]: record["state"] for record in result.records if record["changed"]}.items():
        before, after = ("active", "cancelled") if operation == "cancel" else (state, "absent")
        result.diffs.append({"before": f"{name}: {before}\n", "after": f"{name}: {after}\n"})
    return result


def prune(call: Call, subjects: list[Subject], options: ControlOptions) -> Result:
    """Without subjects, it is about every job."""
    searches = look_for(call, subjects)
    request = PruneRequest(names=None, older_than=seconds(options["older_than"]), purge=options["purge"])
    if subjects:
        names = submitted(searches, Search.holders)
        add_scope(request, call, searches)

        def ask(host: str) -> ControlReply:
            own: PruneRequest = {**request, "names": names[host]}
            return call.play.host(host).ask(PRUNE, own, is_check=call.is_check, raise_if_abandoned=call.report.check)

        replies = {host: answer.result() for host, answer in on_each(names, ask).items()}
    else:
        replies = ask_all_hosts(call, PRUNE, request)
    if len(subjects) == 1 and not any(row["name"] for row in replies[searches[0].reader()]["disk"]):
        raise NoSuchJob(f'There is no job "{subjects[0].name}" on {searches[0].reader()}.')
    result = _reported(call, {host: [reply] for host, reply in replies.items()}, len(subjects) == 1)
    result.changed = any(row["removed_runs"] or row["freed_bytes"] for row in result.disk)
    removed = [f"{row['name']}: run {number}\n" for row in result.disk for number in row["removed_runs"]]
    result.diffs.append({"before": "".join(removed), "after": ""})
    return result


def _reported(call: Call, replies: dict[str, list[ControlReply]], is_about_one_job: bool) -> Result:
    result = Result([], is_about_one_job=is_about_one_job)
    for host, own in replies.items():
        records = [record for reply in own for record in reply["records"]]
        call.report.records(records, host)
        result.records += records
        rows: list[DiskRow] = [{"host": host, **row} for reply in own for row in reply.get("disk", ())]
        if rows:
            shared = [row for row in rows if not row["name"]]  # Each reply has one, and the last knows what is left.
            total: DiskRow = {**shared[-1], "freed_bytes": sum(row["freed_bytes"] for row in shared)}
            rows = [*(row for row in rows if row["name"]), total]
            call.report.disk(rows)
            result.disk += rows
    return result


def retry(call: Call, subjects: list[Subject], jobs: list[LoadedJob], options: ControlOptions) -> Result:
    """Of several jobs, one that was never submitted comes from `jobs`."""
    searches = look_for(call, subjects)
    names = submitted(searches, lambda search: [search.reader()])
    found = ask_about(call, searches, names, STORED, lambda name: JobRequest(name=name, run=options.get("run")))
    stored = {name: reply for replies in found.values() for name, reply in replies.items()}
    submissions = []
    for position, search in enumerate(searches):
        name = search.subject.name
        with about(name, len(subjects) > 1):
            if name in stored:
                job, targets = _stored_job(stored[name], options.get("set", [])), [_stored_target(stored[name], search)]
            else:
                job, targets = jobs[position], targets_of(call, search)
        submissions.append(Submission(call, job, search, targets, again=False))
    return launch(call, submissions, options["wait"])


def _stored_job(stored: StoredReply, settings: list[str]) -> LoadedJob:
    changed, paths = with_settings(stored["spec"], settings)
    for key in (".".join(map(str, path)) for path in paths):
        if key in _FIXED_BY_THE_STORED_RUN:
            raise InvalidJob(f"--set {key}: a retry cannot change this. Run the job file instead.")
    read_at_submit = {key: changed.pop(key) for key in stored["spec"] if key.startswith("_")}
    spec: Spec = {**fields.parse(changed), **cast(Derived, read_at_submit)}
    return with_project({"spec": spec, "folder": "", "file": None, "stored": {"snapshot": stored["snapshot"]}})


def _stored_target(stored: StoredReply, search: Search) -> Target:
    holders = search.members_of_latest()
    for host in stored["members"]:
        if host not in holders:
            raise Unreachable(f"The job also ran on {host}, which did not answer or is not in this target.")
    return Target(stored["record"]["target"], search.on(stored["members"] or [search.reader()]))
