"""Submitting jobs in their order, and following them. One job is a pipeline of one."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ...module_utils._job.errors import InvalidJob, JobError, OtherFiles, Unavailable, Unreachable, error_of_kind
from ...module_utils._job.kinds import suggestion
from ...module_utils._job.matrix import is_sweep
from ...module_utils._job.messages import (
    JOIN,
    SUBMIT,
    VET,
    WITHDRAW,
    Diff,
    ErrorNote,
    JoinRequest,
    Operation,
    ReplyT,
    SubmitReply,
    WithdrawRequest,
)
from ...module_utils._job.states import FINAL
from ...module_utils._job.types import Record, Resolved
from ...module_utils._job.words import some
from ...module_utils._store.after import reference_to
from ...module_utils._store.logs import harmless
from .._jobfile.loading import LoadedJob
from .._jobfile.order import predecessors_first
from .announcing import Announcer, with_file_names
from .following import Feed, Following
from .gpu_room import GpuRoom, gpus_of
from .late_metrics import with_late_metrics
from .linked_jobs import LinkedJobs
from .looking import Subject, look_for
from .play import Call, Result, about, by_host
from .preparing import Preparation
from .sending import Shipment, StartT, send
from .site import unread
from .snapshots import Snapshots
from .submission import Order, Predecessors, Submission, targets_of
from .threads import on_each

_MOST_ERRORS_SHOWN = 10
_MOST_PREPARATIONS = 3  # For each host. A removal or a rival submit may come between one and its submit.


def subject_of(job: LoadedJob) -> Subject:
    spec = job["spec"]
    return Subject(spec["name"], spec.get("target"), spec.get("_project"))


def run(call: Call, jobs: list[LoadedJob], again: bool, wait: bool, snapshots: Snapshots | None = None) -> Result:
    _warn_of_unread_variables(call)
    searches = look_for(call, map(subject_of, jobs))
    if len(jobs) > 1:
        _check_other_predecessors(call, jobs)
    submissions = [
        Submission(call, job, search, targets_of(call, search), again)
        for job, search in zip(jobs, searches, strict=True)
    ]
    return launch(call, submissions, wait, snapshots)


def launch(call: Call, submissions: list[Submission], wait: bool, snapshots: Snapshots | None = None) -> Result:
    """`snapshots` are those that the caller has already taken."""
    with tempfile.TemporaryDirectory(prefix="jobyard-", dir=call.play.scratch) as scratch:
        return _Pipeline(call, submissions, snapshots or Snapshots(call, Path(scratch))).run(wait and not call.is_check)


def _warn_of_unread_variables(call: Call) -> None:
    """With jobyard_backend misspelt, a job would run on the login node itself."""
    names = dict.fromkeys(name for host in call.hosts for name in call.play.host(host).variables.names)
    for name, advice in unread(names).items():
        call.report.warning(f"jobyard does not read {name}. {advice}")


def _check_other_predecessors(call: Call, jobs: list[LoadedJob]) -> None:
    """A name in `after` that is not of the file has to be a job on the same target."""
    names = {job["spec"]["name"] for job in jobs}
    subjects = {
        (name, str(spec.get("target"))): Subject(name, spec.get("target"))
        for spec in (job["spec"] for job in jobs)
        for name in spec.get("after", ())
        if name not in names
    }
    for search in look_for(call, subjects.values(), on_single_hosts=True):
        if not search.sightings:
            search.answering()
            name, where = search.subject.name, search.subject.target or "the play's hosts"
            advice = suggestion(name, sorted(names), "jobs of the file")
            raise InvalidJob(f'after: there is no job "{name}" in the file, or on {where}. {advice}')


class _Due(NamedTuple):
    """A job that can be submitted now."""

    order: Order
    predecessors: Predecessors  # Those that have a run.
    behind: list[str]  # Those that get theirs in the same request.


@dataclass
class _Run:
    order: Order
    ticket: SubmitReply
    record: Record
    is_followed: bool = False


class _Pipeline:
    def __init__(self, call: Call, submissions: list[Submission], snapshots: Snapshots) -> None:
        self._call = call
        self._submissions = {submission.name: submission for submission in submissions}
        self._graph = predecessors_first({each.name: each.job["spec"] for each in submissions})
        self._are_several = len(submissions) > 1
        self._snapshots = snapshots
        self._gpu_room = GpuRoom(call)
        self._linked = LinkedJobs(call, submissions, self._gpu_room)
        self._launch = os.urandom(8).hex()  # By this a host knows a request that is repeated.
        self._runs: dict[str, _Run] = {}
        self._errors: list[JobError] = []
        self._preparations: Counter[str] = Counter()
        self._following = Following(call.report)
        self._announcer = Announcer(call)

    def run(self, wait: bool) -> Result:
        self._prepare()
        try:
            while not self._errors:
                due = self._due()
                if due:
                    self._snapshots.secure(self._submissions[name].snapshot for name in self._unsent() - due.keys())
                    self._submit(due)
                elif not (wait and self._follow_to_an_end()):
                    break
        except JobError as error:
            self._errors.append(error)
        return self._result(wait)

    def _prepare(self) -> None:
        for name, submission in self._submissions.items():
            with about(name, self._are_several):
                submission.check()
        for name in self._graph:
            submission = self._submissions[name]
            with about(name, self._are_several):
                submission.snapshot = self._snapshots.take(submission.job, submission.first_host(submission.targets[0]))
                self._snapshots.note_source(submission.job, submission.snapshot)

    def _unsent(self) -> set[str]:
        return self._graph.keys() - self._runs.keys()

    def _due(self) -> dict[str, _Due]:
        """A host waits for a job's predecessors itself if it has them. For those elsewhere, the controller does."""
        due: dict[str, _Due] = {}
        for name, predecessors in self._graph.items():
            if name in self._runs or not all(other in self._runs or other in due for other in predecessors):
                continue
            runs = {other: self._runs[other] for other in predecessors if other in self._runs}
            behind = [other for other in predecessors if other not in runs]
            with about(name, self._are_several):
                references = {other: reference_to(runs[other].record, False) for other in runs}
                order = self._submissions[name].order(references, self._gpu_room, self._linked.beside(name))
            self._linked.note(name, order.placement.hosts)
            elsewhere = [run for run in runs.values() if run.order.leader != order.leader]
            if any(run.record["state"] not in FINAL for run in elsewhere) and not self._call.is_check:
                continue
            if any(due[other].order.leader != order.leader for other in behind):
                continue
            # It was placed as a job that has nothing to do, and whether that is so depends on its predecessors' runs.
            if behind and not order.placement.may_start:
                continue
            after = {other: reference_to(run.record, run.order.leader == order.leader) for other, run in runs.items()}
            due[name] = _Due(order, after, behind)
            if gpus_of(self._submissions[name].job["spec"]) and order.placement.hosts[1:]:
                break  # Its other hosts have to join before a later job gets in line there.
        return due

    def _submit(self, due: dict[str, _Due]) -> None:
        shipments = {}
        for name, (order, predecessors, behind) in due.items():
            submission = self._submissions[name]
            with about(name, self._are_several):
                request = submission.submit_request(order, predecessors, self._launch)
            request |= {"behind": behind, "objection": self._objection(submission, order)}
            shipments[name] = Shipment(request, submission.snapshot, submission.job.get("attachment"))
        names = by_host((each.order.leader, name) for name, each in due.items())
        replies = self._send(SUBMIT, {host: {name: shipments[name] for name in own} for host, own in names.items()})
        unprepared = {}
        for name, (order, _, _) in due.items():
            reply = replies[order.leader].get(name)
            if isinstance(reply, dict) and "needs_environment" in reply:
                unprepared[name] = reply["needs_environment"]
            else:
                self._take(name, order, reply)
        self._complete_gangs([name for name in due if name in self._runs])
        for name, run in self._runs.items():
            if name in due:
                run.record = with_late_metrics(self._call, run.order.leader, run.ticket, self._submissions[name])
        for name, pinned in unprepared.items() if not self._errors else ():
            with about(name, self._are_several):
                self._prepare_environments(self._submissions[name], due[name].order.placement.hosts, pinned)

    def _prepare_environments(self, submission: Submission, hosts: list[str], pinned: dict[str, Resolved]) -> None:
        """The job is then due again."""
        self._preparations[submission.name] += 1
        if self._preparations[submission.name] > _MOST_PREPARATIONS * len(submission.search.hosts):
            raise Unreachable(f"On {hosts[0]}, the job's environment keeps vanishing once it has been prepared.")
        self._snapshots.secure([submission.snapshot])  # The user may edit the files meanwhile.
        submission.resolved[tuple(hosts)] = Preparation(submission, hosts).run(pinned)

    def _send(
        self, operation: Operation[StartT, ReplyT], shipments: dict[str, dict[str, Shipment[StartT]]]
    ) -> dict[str, dict[str, ReplyT | JobError]]:
        """Each host's replies, by job. If a request fails as a whole, the jobs that are left have its error."""
        replies: dict[str, dict[str, ReplyT | JobError]] = {host: {} for host in shipments}

        def send_to(name: str) -> None:
            host = self._call.play.host(name)
            try:
                replies[name].update(send(host, operation, shipments[name], self._snapshots, self._call))
            except JobError as error:
                replies[name] = {**dict.fromkeys(shipments[name], error), **replies[name]}

        for sending in on_each(shipments, send_to).values():
            sending.result()
        return replies

    def _objection(self, submission: Submission, order: Order) -> ErrorNote | None:
        """Why a member could not join. That counts only if a run is replaced, so the leader decides."""
        if submission.job["spec"]["if_active"] != "replace":
            return None

        def vet(name: str) -> None:
            host = self._call.play.host(name)
            host.ask(VET, submission.vet_request(host))

        try:
            for answer in on_each(order.placement.hosts[1:], vet).values():
                answer.result()
        except JobError as error:
            return {"kind": error.kind, "message": str(error)}
        return None

    def _take(self, name: str, order: Order, reply: SubmitReply | JobError | None) -> None:
        """A job that has been passed over has no reply."""
        report, prefix = self._call.report, f"{name}: " if self._are_several else ""
        if isinstance(reply, OtherFiles):
            reply = with_file_names(reply, self._submissions[name], self._call.play.host(order.leader))
        if isinstance(reply, Unavailable) and order.fall_back:
            self._submissions[name].pass_on(order.target, order.fall_back, reply)
        elif isinstance(reply, JobError):
            self._errors.append(error_of_kind(reply.kind, f"{prefix}{reply}"))
        elif reply:
            self._runs[name] = _Run(order, reply, reply["record"])
            if reply.get("warning"):
                report.warning(reply["warning"])
            report.accepted(reply["record"], reply["action"], reply["diff"])
            self._announcer.announce(self._submissions[name], self._call.play.host(order.leader), reply)
            if reply.get("notice"):
                report.notice(reply["notice"])

    def _complete_gangs(self, names: list[str]) -> None:
        members = {name: _awaited_members(self._runs[name]) for name in names}
        shipments: dict[str, dict[str, Shipment[JoinRequest]]] = {}
        for name, hosts in members.items():
            submission, ticket = self._submissions[name], self._runs[name].ticket
            if hosts:
                self._call.report.status(f"Starting {name} on {len(hosts) + 1} hosts")
            try:
                requests = {host: submission.join_request(self._call.play.host(host), ticket) for host in hosts}
            except JobError as error:
                self._withdraw(name, error)
                members[name] = []
                continue
            for host, request in requests.items():
                shipments.setdefault(host, {})[name] = Shipment(
                    request, submission.snapshot, submission.job.get("attachment")
                )
        replies = self._send(JOIN, shipments)
        for name, hosts in members.items():
            for reply in (replies[host][name] for host in hosts):
                if isinstance(reply, JobError):
                    self._withdraw(name, reply)
                    break

    def _withdraw(self, name: str, cause: JobError) -> None:
        """Take back a new run that a member could not join."""
        run = self._runs[name]
        if run.ticket["action"] != "attach":
            with contextlib.suppress(JobError):  # Failing that, the gang's deadline frees the name.
                leader = self._call.play.host(run.order.leader)
                request = WithdrawRequest(run_path=run.ticket["run_path"], message=str(cause))
                record = leader.ask(WITHDRAW, request)["record"]
                # A predecessor that fails at once ends the run before its members have come.
                if record["reason"] == "dependency":
                    return
            del self._runs[name]
        self._errors.append(error_of_kind(cause.kind, f"{name}: {cause}" if self._are_several else str(cause)))

    def _follow_to_an_end(self) -> bool:
        """Follow the runs until one ends that may let another job go. Says whether any was left to follow."""
        for name, run in self._runs.items():
            if not run.is_followed and (run.record["changed"] or run.record["state"] not in FINAL):
                self._following.add(self._feed(name, run))
                run.is_followed = True
        ended = self._following.until_any_ends()
        for feed in ended:
            run = self._runs[feed.record["name"]]
            # The run may have been submitted under another name of the host, which this inventory lacks.
            run.record = {**feed.record, "changed": run.record["changed"], "target": run.record["target"]}
            if self._are_several:
                self._call.report.ended(run.record)
        return bool(ended)

    def _feed(self, name: str, run: _Run) -> Feed:
        record, leader = run.record, self._call.play.host(run.order.leader)
        feed = Feed(self._call.report, leader, record, run.ticket["run_path"], name if self._are_several else "")
        if is_sweep(self._submissions[name].job["spec"]):
            return feed  # Its progress is shown instead of its log.
        if record["log_host"] in (None, leader.name):
            feed.show_log(1 if run.ticket["action"] != "attach" else record["attempt"])
            if run.ticket["action"] == "attach":
                feed.attach()
        else:
            self._call.report.notice(f"The log gathers on {record['log_host']}; `jobyard logs` shows it.")
        return feed

    def _result(self, has_waited: bool) -> Result:
        runs = {name: self._runs[name] for name in self._submissions if name in self._runs}
        for host, names in by_host((run.order.leader, name) for name, run in runs.items()).items():
            self._call.report.records([runs[name].record for name in names], host)
        records = [run.record for run in runs.values()]
        if self._errors:
            raise self._summed_up([record["name"] for record in records if record["state"] not in FINAL])
        unsent = [name for name in self._graph if name not in runs]
        if unsent:
            self._call.report.warning(
                f"Not submitted yet: {some(unsent)}. Across targets, after advances only while run is attached. "
                "Run the same jobs again to go on."
            )
        changed = {name: run for name, run in runs.items() if run.record["changed"]}
        diffs: list[Diff] = [
            {**run.ticket["diff"], "before_header": name, "after_header": name} for name, run in changed.items()
        ]
        failed = [record for record in records if has_waited and record["state"] != "succeeded"]
        failure = "\n".join(map(_failure_text, failed[:_MOST_ERRORS_SHOWN]))
        hosts = {host for run in runs.values() for host in (*run.order.placement.hosts, *run.record["hosts"])}
        leaders = {name: run.order.leader for name, run in runs.items()}
        return Result(
            records, bool(changed), not self._are_several, diffs, hosts=hosts, leaders=leaders, failure=failure
        )

    def _summed_up(self, active: list[str]) -> JobError:
        lines = [str(error) for error in self._errors[:_MOST_ERRORS_SHOWN]]
        if len(self._errors) > _MOST_ERRORS_SHOWN:
            lines.append(f"And {len(self._errors) - _MOST_ERRORS_SHOWN} more errors.")
        if active and not self._call.is_check:
            lines.append(f"What was submitted goes on: {some(active)}. A repeat picks up from here.")
        return error_of_kind(self._errors[0].kind, "\n".join(lines))


def _awaited_members(run: _Run) -> list[str]:
    """The leader gives its port for as long as it waits for members."""
    if "port" not in run.ticket:
        return []
    return [host for host in run.order.placement.hosts[1:] if host in run.record["hosts"]]


def _failure_text(record: Record) -> str:
    return "\n".join([f"{record['name']} {record['state']}: {record['message']}", *map(harmless, record["log_tail"])])
