"""Reading jobs: their records, their logs and their outputs."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from ...module_utils._job.errors import InvalidJob, NoConnection, NoSuchJob, Unreachable
from ...module_utils._job.messages import (
    ALL_JOBS,
    ONE_JOB,
    AllJobsRequest,
    OneJobReply,
    OneJobRequest,
    Operation,
    ReplyT,
    RequestT,
)
from ...module_utils._job.types import Record
from ...module_utils._job.units import seconds
from .following import GRACE, Feed, Following
from .host import checked
from .looking import Search, Subject, add_scope, look_for, submitted
from .metrics import arranged
from .options import ControlOptions, InfoOptions
from .play import Call, Result, about
from .points import chosen, has_points
from .threads import on_each

_ABOUT_ONE_JOB = ("run", "attempt", "rank", "point", "sort", "best")


def refuse_options_of_one_job(subjects: list[Subject], options: InfoOptions | ControlOptions) -> None:
    for option in _ABOUT_ONE_JOB:
        if option in options and len(subjects) > 1:
            raise InvalidJob(f"{option}: it is about one job, and the file holds {len(subjects)}. Give a job's name.")


def ask_all_hosts(call: Call, operation: Operation[RequestT, ReplyT], request: RequestT) -> dict[str, ReplyT]:
    """The replies of those that answer. It is an error only if none does."""

    def ask(host: str) -> ReplyT:
        return call.play.host(host).ask(
            operation, request, is_check=call.is_check, raise_if_abandoned=call.report.check
        )

    answers = on_each(call.hosts, ask)
    replies, silences = {}, []
    for host, answer in answers.items():
        try:
            replies[host] = answer.result()
        except NoConnection as error:
            silences.append(error)
    if not replies:
        raise silences[0]
    for silence in silences:
        call.report.error(silence, is_minor=True)
    return replies


def ask_about(
    call: Call,
    searches: list[Search],
    names: dict[str, list[str]],
    operation: Operation[RequestT, ReplyT],
    request_for: Callable[[str], RequestT],
    deadline: float | None = None,
) -> dict[str, dict[str, ReplyT]]:
    """Ask each host about the jobs that `names` gives it. The replies are by host, and then by job."""
    by_name = {search.subject.name: search for search in searches}

    def ask(host: str) -> dict[str, ReplyT]:
        each = {name: request_for(name) for name in names[host]}
        for name, request in each.items():
            add_scope(request, call, [by_name[name]])
        return call.play.host(host).ask_each(
            operation, each, deadline, call.is_check, raise_if_abandoned=call.report.check
        )

    found: dict[str, dict[str, ReplyT]] = {}
    for host, answer in on_each(names, ask).items():
        found[host] = {}
        for name, reply in answer.result().items():
            is_missing = "error" in reply and reply["error"]["kind"] == NoSuchJob.kind
            if not is_missing or (len(searches) == 1 and host == searches[0].reader()):
                with about(name, len(searches) > 1):
                    found[host][name] = checked(reply)
    return found


def list_jobs(call: Call, is_watching: bool = False, with_gpus: bool = False) -> Result:
    records, request = [], AllJobsRequest(is_watching=is_watching, with_gpus=with_gpus)
    for host, reply in ask_all_hosts(call, ALL_JOBS, request).items():
        if "gpus" in reply:
            call.report.gpus(reply["gpus"], host)
        call.report.records(reply["records"], host)
        records += reply["records"]
    return Result(records, is_about_one_job=False)


class Reading:
    """The options are those of the module job_info."""

    def __init__(self, call: Call, subjects: list[Subject], options: InfoOptions) -> None:
        refuse_options_of_one_job(subjects, options)
        self._call = call
        self._options = options
        self._are_several = len(subjects) > 1
        has_timeout = options["wait"] and "timeout" in options
        self._deadline = time.monotonic() + seconds(options["timeout"]) if has_timeout else math.inf
        self.searches = look_for(call, subjects, deadline=self._answer_by)

    @property
    def _answer_by(self) -> float | None:
        """The time may be up already, if a host was silent or the user slow with a password."""
        return max(self._deadline, time.monotonic()) + GRACE if self._deadline < math.inf else None

    def read(self, needs_log: bool = True) -> dict[str, list[Record]]:
        """Each host's records. With `needs_log`, it is an error if a log that was asked for is on another host."""
        options, names = self._options, submitted(self.searches, lambda search: [search.reader()])

        def request(name: str) -> OneJobRequest:
            return {"name": name, "run": options.get("run"), "timelines": options["timelines"]}

        found = ask_about(self._call, self.searches, names, ONE_JOB, request, self._answer_by)
        if options["wait"] or options["logs"]:
            records = self._follow(found, needs_log and not self._are_several)
        else:
            records = {
                host: [record for reply in replies.values() for record in (*reply["ahead"], reply["record"])]
                for host, replies in found.items()
            }
        if not self._are_several and (options["timelines"] or options.keys() & {"point", "sort", "best"}):
            for host, replies in found.items():
                for reply in replies.values():
                    reader, own = self._call.play.host(host), records[host]
                    own[-1] = arranged(own[-1], options, self._call.report, reader, reply["run_path"])
        return records

    def _follow(self, found: dict[str, dict[str, OneJobReply]], needs_log: bool) -> dict[str, list[Record]]:
        call, feeds = self._call, []
        following = Following(call.report, self._options["wait"], self._deadline)
        for host, replies in found.items():
            for name, reply in replies.items():
                label = name if self._are_several else ""
                feed = Feed(call.report, call.play.host(host), reply["record"], reply["run_path"], label)
                if self._options["logs"]:
                    self._show_log(feed, needs_log)
                following.add(feed)
                feeds.append(feed)
        following.until_all_end()
        return {host: [feed.record for feed in feeds if feed.host.name == host] for host in found}

    def _show_log(self, feed: Feed, needs_log: bool) -> None:
        record, options = feed.record, self._options
        if not self._are_several:
            _check_log_exists(record, options)
        elif options["wait"] and has_points(record):
            return  # A sweep's points are shown one after another, which would lag far behind the other jobs.
        if record["log_host"] in (None, feed.host.name):
            points = chosen(record, options["point"]) if "point" in options else None
            feed.show_log(options.get("attempt", record["attempt"]), options.get("rank"), "attempt" in options, points)
            if "tail" in options:
                feed.start_at_tail(options["tail"], options.get("rank"))
            elif options["wait"] and "attempt" not in options:
                feed.attach(options.get("rank"))
        elif needs_log:
            raise Unreachable(f"The log is on {record['log_host']}, which did not answer or is not in this target.")


def _check_log_exists(record: Record, options: InfoOptions) -> None:
    if record["world_size"] is None:  # Its intent cannot be read.
        raise Unreachable(record["message"])
    if options.get("attempt", 1) > record["attempt"]:
        last = record["attempt"]
        raise InvalidJob(f"Run {record['run_number']} has no attempt {options['attempt']}; its last is {last}.")
    if options.get("rank", 0) >= record["world_size"]:
        raise InvalidJob(f"There is no rank {options['rank']}; the last is {record['world_size'] - 1}.")
