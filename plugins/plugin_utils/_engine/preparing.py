"""Having a job's environments prepared on all its hosts at once, while the user sees the builders' output."""

from __future__ import annotations

import json
import os
import tempfile
import threading
from pathlib import Path

from ...module_utils._environments.builder import Builder
from ...module_utils._job.errors import JobError, Unreachable, error_of_kind
from ...module_utils._job.messages import PREPARE, Need, PrepareReply, PrepareRequest
from ...module_utils._job.types import Resolved
from ...module_utils._store.logs import harmless
from .._environments.controller import controllers_of
from .host import Host
from .report import Report
from .submission import Submission
from .threads import on_each

_Resolutions = dict[str, Resolved]  # By environment.
_MOST_BUILDERS = 8  # One for each file that a host needs, and repeats after a lost reply.


class _Lines:
    """Shows a builder's output."""

    def __init__(self, report: Report, prefix: str) -> None:
        self._report = report
        self._prefix = prefix
        self._unfinished = b""

    def show(self, output: bytes) -> None:
        *lines, self._unfinished = (self._unfinished + output).split(b"\n")
        for line in lines:
            self._report.notice(self._prefix + harmless(line.decode(errors="replace")))


class _LocalBuilder(Builder):
    lines: _Lines

    def show(self, output: bytes) -> None:
        self.lines.show(output)


class Preparation:
    def __init__(self, submission: Submission, hosts: list[str]) -> None:
        self._submission = submission
        self._hosts = hosts
        self._report = submission.call.report
        self._inputs = submission.job.get("inputs", {})
        self._controllers = controllers_of(submission.job["spec"])
        self._scratch = tempfile.TemporaryDirectory(prefix="jobyard-", dir=submission.call.play.scratch)
        self._supplies: dict[str, Path | JobError] = {}  # Hosts that are alike need the same.
        self._supplying = threading.Lock()

    def run(self, pinned: _Resolutions) -> _Resolutions:
        """Return what they have resolved to on the leader, which is the first host. The others then have the same."""
        with self._scratch:
            for name, inputs in self._inputs.items():
                self._controllers[name].check_before_build(inputs)
            self._report.status(f"Preparing the environment of {self._submission.name}")
            found = self._on_all(self._hosts, pinned)
            leaders = found[self._hosts[0]]
            self._on_all([host for host in self._hosts if found[host] != leaders], leaders)
        self._report.status("")
        return leaders

    def _on_all(self, hosts: list[str], pinned: _Resolutions) -> dict[str, _Resolutions]:
        futures = on_each(hosts, lambda name: self._on_host(self._submission.call.play.host(name), pinned))
        return {host: future.result() for host, future in futures.items()}

    def _on_host(self, host: Host, pinned: _Resolutions) -> _Resolutions:
        supplies: dict[str, Path] = {}
        for _ in range(_MOST_BUILDERS):
            result = self._build(host, pinned, supplies)
            if "failure" in result:
                raise error_of_kind(**result["failure"])
            if "resolved" in result:
                return result["resolved"]
            supplies[result["need"]["name"]] = self._supply(result["need"], host)
        raise Unreachable(f"{host.name} keeps asking for {', '.join(supplies)}, which it has been sent.")

    def _build(self, host: Host, pinned: _Resolutions, supplies: dict[str, Path]) -> PrepareReply:
        """Follow one builder to its end."""
        request: PrepareRequest = {
            "id": os.urandom(8).hex(),
            "spec": self._submission.spec_on(host),
            "secrets": self._submission.secrets_on(host),
            "pinned": pinned,
            "offset": 0,
        }
        lines = _Lines(self._report, f"{host.name}: " if self._hosts[1:] else "")
        first: PrepareRequest = {**request, "inputs": self._inputs, "supplies": supplies}
        reply = host.ask(PREPARE, first, raise_if_abandoned=self._report.check)
        while True:
            lines.show(reply["output"])
            if reply.keys() & {"failure", "resolved", "need"}:
                return reply
            request["offset"] += len(reply["output"])
            reply = host.ask(PREPARE, request, raise_if_abandoned=self._report.check)

    def _supply(self, need: Need, host: Host) -> Path:
        key = json.dumps(need, sort_keys=True)
        with self._supplying:
            if key not in self._supplies:
                try:
                    self._supplies[key] = self._controllers[need["environment"]].supply(need, self._builder(host))
                except JobError as error:
                    self._supplies[key] = error
        made = self._supplies[key]
        if isinstance(made, JobError):
            raise made
        return made

    def _builder(self, host: Host) -> Builder:
        """It has the controller's own settings, and the job's secrets."""
        secrets = self._submission.secrets_on(host)
        variables = {**os.environ, **{name: value for name, value in secrets.items() if name.isidentifier()}}
        builder = _LocalBuilder(Path(tempfile.mkdtemp(dir=self._scratch.name), "log"), variables, [*secrets.values()])
        builder.lines, builder.inputs = _Lines(self._report, "controller: "), self._inputs
        builder.scratch.mkdir()
        return builder
