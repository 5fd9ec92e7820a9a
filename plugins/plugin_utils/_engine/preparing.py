"""Having a job's environments prepared on all its hosts at once, while the user sees the builders' output."""

from __future__ import annotations

import os

from ...module_utils._job.errors import error_of_kind
from ...module_utils._job.messages import PREPARE, PrepareRequest
from ...module_utils._job.types import Resolved
from ...module_utils._store.logs import harmless
from .submission import Submission
from .threads import on_each

_Resolutions = dict[str, Resolved]  # By environment.


def prepare(submission: Submission, hosts: list[str], pinned: _Resolutions) -> _Resolutions:
    """Return what they have resolved to on the leader, which is the first host. The others then have the same."""
    found = _on_all(submission, hosts, pinned, len(hosts) > 1)
    leaders = found[hosts[0]]
    _on_all(submission, [host for host in hosts if found[host] != leaders], leaders, len(hosts) > 1)
    submission.call.report.status("")
    return leaders


def _on_all(submission: Submission, hosts: list[str], pinned: _Resolutions, is_named: bool) -> dict[str, _Resolutions]:
    futures = on_each(hosts, lambda host: _on_host(submission, host, pinned, f"{host}: " if is_named else ""))
    return {host: future.result() for host, future in futures.items()}


def _on_host(submission: Submission, name: str, pinned: _Resolutions, prefix: str) -> _Resolutions:
    host, report = submission.call.play.host(name), submission.call.report
    request: PrepareRequest = {
        "id": os.urandom(8).hex(),
        "spec": submission.spec_on(host),
        "secrets": submission.secrets_on(host),
        "pinned": pinned,
        "offset": 0,
    }
    report.status(f"Preparing the environment of {submission.name}")
    unfinished = b""
    while True:
        reply = host.ask(PREPARE, request, raise_if_abandoned=report.check)
        request["offset"] += len(reply["output"])
        *lines, unfinished = (unfinished + reply["output"]).split(b"\n")
        for line in lines:
            report.notice(prefix + harmless(line.decode(errors="replace")))
        if "failure" in reply:
            raise error_of_kind(**reply["failure"])
        if "resolved" in reply:
            return reply["resolved"]
