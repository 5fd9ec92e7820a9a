"""Opening a shell in a job, or reaching one of its ports. The engine finds the place, and passes the bytes on."""

from __future__ import annotations

import time
from typing import Literal, NotRequired, TypedDict

from ...module_utils._backends.registry import BACKENDS
from ...module_utils._job.errors import InvalidJob, Unreachable
from ...module_utils._job.kinds import Field, one_of, whole_number
from ...module_utils._job.matrix import label_of
from ...module_utils._job.messages import ACCESS, ONE_JOB, AccessRequest, OneJobReply, OneJobRequest
from ...module_utils._job.options import INFO_OPTIONS
from ...module_utils._job.types import Params, Point, Record
from .looking import Search, Subject, look_for
from .play import Call, Result
from .points import chosen, has_points
from .reading import ask_about

_WAITING_INTERVAL = 1.0

ACCESS_OPTIONS = {
    "command": Field(one_of("shell", "forward"), "What the stream is for.", required=True),
    "node": Field(whole_number(0, 999_999_999), "The node's place among the job's."),
    **{name: INFO_OPTIONS[name] for name in ("run", "point")},
}


class AccessOptions(TypedDict):
    command: Literal["shell", "forward"]
    node: NotRequired[int]
    run: NotRequired[int]
    point: NotRequired[str | Params]


def access(call: Call, subjects: list[Subject], options: AccessOptions) -> Result:
    if len(subjects) != 1:
        raise InvalidJob(
            f"{options['command']} is about one job, and the file holds {len(subjects)}. Give a job's name."
        )
    return _Access(call, look_for(call, subjects)[0], options).serve()


class _Access:
    def __init__(self, call: Call, search: Search, options: AccessOptions) -> None:
        self._call = call
        self._search = search
        self._options = options
        self._is_shell = options["command"] != "forward"
        self._reader = search.reader()
        backend = call.play.host(self._reader).site["backend"]
        self._backend = BACKENDS[backend]
        if not self._backend.gives_access:
            raise InvalidJob(
                f"{options['command']} does not work with jobyard_backend: {backend}, which lets jobyard start nothing "
                "beside a job. `jobyard logs` and `jobyard fetch` do."
            )

    def serve(self) -> Result:
        reply, point = self._once_started()
        record, node = reply["record"], self._options.get("node", 0)
        part = point or record
        is_running = part["state"] == "running"
        title = _title(record, point)
        if not is_running and not self._is_shell:
            raise InvalidJob(f"{title} is not running, so it has no port to forward.")
        host, shown = self._host_for(part, node, title)
        number = point["run_number"] if point else record["run_number"]
        if (host, number) != (self._reader, record["run_number"]):
            reply = self._ask(host, number)
        request = AccessRequest(
            run_path=reply["run_path"],
            point=point["params"] if point else None,
            attempt=part["attempt"],
            node=node,
            is_running=is_running,
            is_shell=self._is_shell,
        )
        self._call.report.records([record], self._reader)
        with self._call.report.stream(title, shown, is_running) as stream:
            self._call.play.host(host).converse(ACCESS, request, stream)
        return Result([record])

    def _once_started(self) -> tuple[OneJobReply, Point | None]:
        """A shell does not wait between attempts, when there is a folder to look at."""
        number = self._options.get("run")
        while True:
            reply = self._ask(self._reader, number)
            running = [each for each in reply["ahead"] if each["state"] == "running"]
            if running:
                reply = self._ask(self._reader, running[-1]["run_number"])
            record = reply["record"]
            if record["state"] == "unknown":
                raise Unreachable(f"The state of {record['name']} is unknown: {record['message']}")
            point = self._point_of(record)
            part = point or record
            has_folder = part["attempt"] > 1 or part["started_at"]
            if part["state"] != "pending" or (self._is_shell and has_folder):
                return reply, point
            self._call.report.status(f"Waiting for {record['name']} to start: {part['message'] or 'it is pending'}")
            time.sleep(_WAITING_INTERVAL)

    def _ask(self, host: str, number: int | None) -> OneJobReply:
        name = self._search.subject.name
        request = OneJobRequest(name=name, run=number)
        replies = ask_about(self._call, [self._search], {host: [name]}, ONE_JOB, lambda _: request)[host]
        if name not in replies:
            raise InvalidJob(f"{host} does not have run {number} of {name}.")
        return replies[name]

    def _point_of(self, record: Record) -> Point | None:
        places = chosen(record, self._options.get("point"))
        if not has_points(record):
            return None
        if len(places) > 1:
            example = ",".join(f"{name}={value}" for name, value in record["points"][places[0]]["params"].items())
            raise InvalidJob(f"{len(places)} points of {record['name']} fit. Choose one, as in --point {example}.")
        return record["points"][places[0]]

    def _host_for(self, part: Record | Point, node: int, title: str) -> tuple[str, str]:
        """The inventory's host that is asked, and the machine on which the user will be."""
        nodes = part["hosts"]
        if not self._backend.uses_inventory_hosts and part["state"] != "running":
            if "node" in self._options:
                raise InvalidJob(f"{title} is not running, so it has no nodes. Leave out --node.")
            return self._reader, self._reader
        if not nodes:
            raise InvalidJob(f"{title} has never started, so it has no folder.")
        if node >= len(nodes):
            raise InvalidJob(f"There is no node {node}; the last is {len(nodes) - 1}.")
        if not self._backend.uses_inventory_hosts:
            return self._reader, nodes[node]
        if nodes[node] not in self._search.hosts:
            raise InvalidJob(f"Node {node} is {nodes[node]}, which is not in this target. Give the job's with -t.")
        return nodes[node], nodes[node]


def _title(record: Record, point: Point | None) -> str:
    label = f", {label_of(point['params'])}" if point else ""
    return f"{record['name']} (run {record['run_number']}{label})"
