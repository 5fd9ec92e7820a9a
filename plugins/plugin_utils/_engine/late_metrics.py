"""Reading a `metrics` file that has been named after the job ended. It lies where the job ran, not with the record."""

from __future__ import annotations

from collections import defaultdict

from ...module_utils._job.errors import JobError
from ...module_utils._job.messages import (
    KEEP_METRICS,
    ONE_JOB,
    READ_METRICS,
    KeepMetricsRequest,
    OneJobRequest,
    ReadMetricsRequest,
    Ticket,
    UnreadPart,
)
from ...module_utils._job.metrics import field_of
from ...module_utils._job.types import Record
from .play import Call
from .submission import Submission
from .threads import on_each

_BATCH = 100  # Points in one request. Each may bring long curves.


def with_late_metrics(call: Call, leader: str, ticket: Ticket, submission: Submission) -> Record:
    """The ticket's record, once the leader has what it lacks. A failure is only a warning, since the job is sound."""
    record, field = ticket["record"], field_of(submission.job["spec"])
    if not field or "unread_metrics" not in ticket:
        return record
    parts: dict[str, list[UnreadPart]] = defaultdict(list)
    for part in ticket["unread_metrics"]:
        parts[part["host"] if part["host"] and part["host"] != record["log_host"] else leader].append(part)

    def read_on(host: str) -> None:
        if host not in call.hosts:
            raise JobError("it is not in this target.")
        secrets = submission.secrets_on(call.play.host(host))
        for start in range(0, len(parts[host]), _BATCH):
            batch = parts[host][start : start + _BATCH]
            request = ReadMetricsRequest(
                name=submission.name, file=field["file"], parts=batch, is_leader=host == leader, secrets=secrets
            )
            found = call.play.host(host).ask(READ_METRICS, request)["found"]
            by_path = {part["path"]: each for part, each in zip(batch, found, strict=True)}
            call.play.host(leader).ask(KEEP_METRICS, KeepMetricsRequest(found=by_path))

    call.report.status(f"Reading {field['file']}")
    for host, reading in on_each(parts, read_on).items():
        try:
            reading.result()
        except JobError as error:
            call.report.warning(f"metrics: {field['file']} was not read on {host}: {error}")
    request = OneJobRequest(name=submission.name, run=record["run_number"])
    try:
        fresh = call.play.host(leader).ask(ONE_JOB, request)["record"]
    except JobError:  # The run may be filed under another name of the host. The next `status` has the numbers.
        return record
    return {**fresh, "changed": record["changed"], "target": record["target"]}
