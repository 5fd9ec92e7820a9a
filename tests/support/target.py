"""Real supervisors without Ansible: the operations are called in this process, as the runtime would call them.

A test file gets the `target` fixture with `pytest_plugins = ["support.target"]`.
"""

import contextlib
import json
import os
from pathlib import Path

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.registry import BACKENDS
from ansible_collections.jobyard.core.plugins.module_utils._job.matrix import is_sweep
from ansible_collections.jobyard.core.plugins.module_utils._job.states import FINAL
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from ansible_collections.jobyard.core.plugins.module_utils._operations import (
    control,
    gang_members,
    info,
    removal,
    submit,
)
from ansible_collections.jobyard.core.plugins.module_utils._runtime import answering
from ansible_collections.jobyard.core.plugins.module_utils._store import logs
from ansible_collections.jobyard.core.plugins.module_utils._store.store import Store
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.gang_key import new_gang_key
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.site import credentials_of, fit_to_target, site_of
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile.loading import from_mapping
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile.packing import Packer
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile.snapshot import snapshot_of
from ansible_collections.jobyard.core.plugins.plugin_utils._transport.runtime import DIGEST, packed_sources

from .cluster import make_folder
from .waiting import eventually, is_running, lines_of

NAME = "job"
ADDRESSES = {"n1": "127.0.0.2", "n2": "127.0.0.3", "n3": "127.0.0.4"}


def until(mark):
    """Bash that waits for the test to call `target.mark`."""
    return f'until [ -e "$MARKS/{mark}" ]; do sleep 0.1; done'


def ending(record):
    return record["state"], record["reason"], record["exit_code"]


class Target:
    """Hosts on loopback, each with a store of its own. n1 leads, and the job is always called NAME."""

    def __init__(self, path):
        self.name = NAME
        self.path = path
        self.pool = 2  # How many hosts a sweep spreads over.
        self.folder, self.marks = path / "project", path / "marks"
        self.variables = {"jobyard_timeouts": {"stop": "1s"}}  # As in an inventory.
        for folder in (self.folder, self.marks):
            make_folder(folder)

    def home(self, host="n1"):
        return self.path / "homes" / host

    def site(self, host="n1"):
        return site_of(host, {"jobyard_home": str(self.home(host)), **self.variables}.get)

    def backend(self, host="n1"):
        return BACKENDS[self.site(host)["backend"]].load()(self.site(host))

    def target_folder(self, host="n1"):
        return self.backend(host).target_folder(host)

    def become_user(self):
        """For a process that a test has forked in order to kill it: calls are then made in that very process."""

    def as_user(self, function):
        """Call a function as the one who owns the store."""
        return function()

    def call(self, operation, host="n1", **request):
        site, backend = self.site(host), self.backend(host)
        request = {"name": self.name, "check": False, **request, "host": host, "site": site, "backend": site["backend"]}
        request |= {"target_folder": backend.target_folder(host)}
        with contextlib.closing(backend):
            return _as_sent(operation(backend, Store(site["home"]), with_runtime(_as_sent(request))))

    def lead(self, again=False, check=False, secret_values=None, launch=None, **fields):
        """Submit on the leader alone. Returns the ticket, with what `join` needs besides."""
        job = from_mapping({"name": self.name, **fields}, str(self.folder))
        spec, is_gang = fit_to_target(job["spec"], self.site()), self.site()["backend"] == "host"
        hosts = list(ADDRESSES)[: (self.pool if is_sweep(spec) else spec.get("nodes", 1)) if is_gang else 1]
        snapshot = snapshot_of(job, self.path, print)
        spec |= (snapshot or {}).get("spec", {})
        credentials = credentials_of(job["spec"], self.site()["backend"], "n1", self.variables.get)
        archive = snapshot and Packer(snapshot, self.path).archive()
        common = {
            "secrets": (secret_values or {}) | credentials | (snapshot or {}).get("secrets", {}),
            "archive": archive and {**archive, "path": str(archive["path"])},
            "gang_key": new_gang_key(),
        }
        ticket = self.call(
            submit.submit,
            **common,
            spec=spec,
            snapshot=snapshot and snapshot["digest"],
            target=hosts[0],
            nodes=len(hosts),
            gang={"hosts": hosts, "addresses": [ADDRESSES[host] for host in hosts], "node": 0} if is_gang else {},
            again=again,
            launch=launch,
            check=check,
            may_start=True,
            floor=0,
        )
        return {**ticket, "common": common}

    def join(self, ticket, host, **changes):
        self.call(gang_members.join, host, ticket=ticket, **ticket["common"] | changes)

    def submit(self, **options):
        ticket = self.lead(**options)
        for host in ticket["record"]["hosts"][1:] if "port" in ticket else []:
            self.join(ticket, host)
        return ticket["record"]

    def run(self, **options):
        return self.wait(self.submit(**options)["run_number"])

    def record(self, number=None, host="n1"):
        return self.call(info.one_job, host, run=number)["record"]

    def wait(self, number=None, host="n1"):
        eventually(lambda: self.record(number, host)["state"] in FINAL)
        return self.record(number, host)

    def cancel(self, force=False):
        return self.call(control.cancel, force=force)["records"]

    def remove(self, purge=False):
        return self.call(removal.remove, purge=purge)["records"]

    def stored(self, number=1, host="n1"):
        """A run's files, which unlike a record can be read without settling anything."""
        return Store(str(self.home(host))).job(self.target_folder(host), self.name).run(number)

    def output(self, source="0", number=1, attempt=1):
        run = self.stored(number)
        if self.site()["backend"] == "yarn":
            self.record(number)  # It copies the attempts from HDFS.
        entries = logs.decode(self.backend().read_log(run, run.attempt(attempt), 0, 1 << 28))
        return b"".join(output for each, output in entries if each == source)

    def mark(self, name):
        (self.marks / name).touch()

    def marked(self, name):
        return lines_of(self.marks / name)

    def await_marks(self, name, count=1):
        eventually(lambda: len(self.marked(name)) >= count)
        return self.marked(name)

    def supervisor(self, host="n1", number=1):
        """The pids of a running supervisor's outer and inner process."""
        outer = int(self.stored(number, host).read("receipt")["native_id"])
        return outer, processes.descendants([outer])[0]

    def processes(self):
        """All that this target has started and that still runs, known by a variable that they inherit."""
        entry = os.fsencode(f"MARKS={self.marks}")
        pids = [int(path.name) for path in Path("/proc").glob("[0-9]*")]
        pids = [pid for pid in pids if pid != os.getpid()]
        return [pid for pid in pids if entry in processes.read_proc(pid, "environ").split(b"\0") and is_running(pid)]


def respond(message):
    """Answer a controller's request as the runtime would."""
    return answering.respond(with_runtime(message))


def with_runtime(message):
    return {**message, "runtime": {"digest": DIGEST, "sources": packed_sources()}}


def _as_sent(value):
    return json.loads(json.dumps(value))


@pytest.fixture
def target(tmp_path, monkeypatch):
    """Its jobs find in $MARKS a folder where the test can see what they did."""
    target = Target(tmp_path)
    monkeypatch.setenv("MARKS", str(target.marks))
    yield target
    assert processes.end(target.processes, grace=0, timeout=60)
