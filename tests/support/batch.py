"""Real batch schedulers, with what the conformance suite has to know of each."""

import contextlib
import os
import re
import shutil
import subprocess
import uuid
from typing import ClassVar

import pytest
from clusters import mounts

from .accounts import ClusterWithUser, UsersTarget
from .cluster import needs_isolation, started
from .waiting import eventually


class BatchCluster(ClusterWithUser):
    """As its administrator sees it. `login_node` is also the name of its back end."""

    label: str
    target_folder: str
    submit_command: str
    timed_out: str  # What that says when it has lost the answer.
    controller = "controller"  # The daemon.
    held: ClassVar[dict]  # A block for a job that is not to start,
    impossible: ClassVar[dict]  # and for one that never could.

    def live(self, name):
        """The ids of a job's entries in the queue."""
        raise NotImplementedError

    def cancel(self, job_id):
        """With the scheduler's own command. A task of an array is given as NUMBER_POSITION, from 0."""
        raise NotImplementedError

    def clear(self):
        """Leave the next test an empty queue."""
        eventually(lambda: not [self.cancel(job_id) for job_id in self.live("")])

    @contextlib.contextmanager
    def without_controller(self):
        self.daemon("stop", self.controller)
        try:
            yield
        finally:
            self.daemon("start", self.controller)

    def await_all_nodes(self):
        """Until jobyard believes that the scheduler knows them all."""

    def visited(self):
        """Puts the test into the cluster's network, if that has one of its own."""
        return contextlib.nullcontext()


class _SiteApart(BatchCluster):
    def visited(self):
        return mounts.in_network(self.path / "run/namespaces")

    @contextlib.contextmanager
    def without_controller(self):
        with super().without_controller():
            yield
        eventually(lambda: self.tried(*self.listing).returncode == 0)

    def tried(self, *argv):
        return subprocess.run(["nsenter", f"--mount={self.namespace}", *argv], capture_output=True, text=True)


class GridEngine(_SiteApart):
    login_node, label, target_folder, submit_command = "gridengine", "Grid Engine", "gridengine-head", "qsub"
    timed_out = "error: failed receiving gdi request response for mid=1 (got syncron message receive timeout error)."
    held: ClassVar[dict] = {"options": ["-h"]}
    impossible: ClassVar[dict] = {"queue": "short", "resources": {"h_rt": "1:00:00"}}
    listing = ("qstat", "-u", "*", "-xml")

    def live(self, name):
        jobs = re.findall(r"<JB_job_number>(\d+)<.*?<JB_name>(.*?)<", self.run(*self.listing), re.DOTALL)
        return sorted({number for number, full in jobs if not name or full.rpartition(".")[0] == f"jy.{name}"}, key=int)

    def cancel(self, job_id):
        number, _, position = job_id.partition("_")
        self.tried("qdel", f"{number}.{int(position) + 1}" if position else number)


class HTCondor(_SiteApart):
    login_node, label, target_folder, submit_command = "htcondor", "HTCondor", "htcondor-head", "condor_submit"
    timed_out = "ERROR: Failed to commit job submission into the queue."
    held: ClassVar[dict] = {"hold": True}
    impossible: ClassVar[dict] = {"requirements": 'TARGET.Machine == "n3"'}
    listing = ("condor_q", "-allusers", "-af", "ClusterId", "JobBatchName")

    def live(self, name):
        jobs = map(str.split, self.run(*self.listing).splitlines())
        return sorted({number for number, batch in jobs if name in ("", batch)}, key=int)

    def cancel(self, job_id):
        self.tried("condor_rm", job_id.replace("_", "."))

    def await_all_nodes(self):
        is_old = "StatsLifetime > 10"
        eventually(lambda: self.tried("condor_status", "-collector", "-af", is_old).stdout.strip() == "true")


SITES = {each.login_node: each for each in (GridEngine, HTCondor)}


def only_on(*names):
    return pytest.mark.parametrize("scheduler", names, indirect=True)


# For a test whose like is in tests/integration/slurm, with more that only Slurm can show.
slow_on_slurm = pytest.mark.slow_on("slurm")
# For one whose subject is shared code, or that another test covers for the other schedulers.
slow_elsewhere = pytest.mark.slow_on(*SITES)


class BatchLogin(UsersTarget):
    """The login node without Ansible."""

    def __init__(self, path, cluster):
        super().__init__(path, cluster)
        self.name = f"job-{uuid.uuid4().hex[:8]}"
        self.variables |= {"jobyard_backend": cluster.login_node, "jobyard_env": {}}
        self.logs_in = False  # Whether a submit takes the environment of a login shell, as it does over ssh.

    def site(self, host="n1"):
        return super().site(host) | ({"login": {"outranked_by": [], "has_become": False}} if self.logs_in else {})

    def target_folder(self, host="n1"):
        return self.cluster.target_folder

    def submit_script(self, text, args=(), **fields):
        name = self.cluster.login_node
        (self.folder / f"job.{name}").write_bytes(text if isinstance(text, bytes) else text.encode())
        return self.submit(**{name: {"script": f"job.{name}", "args": list(args), **fields.pop(name, {})}}, **fields)

    def await_outcome(self):
        """Wait without asking jobyard, which would help the run along."""
        eventually(lambda: self.stored().has("outcome") and not self.cluster.live(self.name), timeout=200)
        return self.record()

    def stand_in(self, command, script):
        self.variables["jobyard_env"]["PATH"] = faulty(self.path / "bin", command, script)


@contextlib.contextmanager
def site_apart(name, path, **settings):
    """The cluster's user can reach the folder that holds `path`."""
    needs_isolation()
    path.parent.chmod(0o755)
    with started(name, path, SHARED=str(path.parent), **settings):
        yield SITES[name](path)


def faulty(folder, command, script):
    """Put a stand-in before a scheduler's command in order to inject a fault; $REAL is the true one. Returns a PATH."""
    folder.mkdir(exist_ok=True)
    (folder / command).write_text(f"#!/bin/bash\nREAL={shutil.which(command) or f'/usr/bin/{command}'}\n{script}\n")
    (folder / command).chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"
