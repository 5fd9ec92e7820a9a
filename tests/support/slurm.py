import contextlib
import os
import re
import shutil
import subprocess
from typing import ClassVar

from .batch import BatchCluster, BatchLogin
from .batch import faulty as faulty
from .cluster import needs_isolation, started
from .modules import write_profile
from .waiting import eventually

PREEMPTION = """
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
PartitionName=gentle Nodes=n[1-2] GraceTime=600
PartitionName=grace Nodes=n[1-2] GraceTime=10
PartitionName=again Nodes=n[1-2] PreemptMode=REQUEUE
PartitionName=later Nodes=n[1-2] PreemptMode=REQUEUE GraceTime=600
PartitionName=urgent Nodes=n[1-2] PriorityTier=9
"""


class Slurm(BatchCluster):
    """A real Slurm, as its administrator sees it."""

    login_node, label, target_folder, submit_command = "slurm", "Slurm", "slurm-jobyard", "sbatch"
    timed_out = "sbatch: error: Socket timed out on send/recv"
    controller = "slurmctld"
    held: ClassVar[dict] = {"hold": True}
    impossible: ClassVar[dict] = {"partition": "short", "time": "1:00:00"}

    @property
    def user_environment(self):
        given = super().user_environment
        path = dict.fromkeys([os.path.dirname(shutil.which("sbatch")), *given["PATH"].split(":")])
        return given | {"PATH": ":".join(path)}

    @property
    def environment(self):
        """What Slurm's commands need outside the cluster's mount namespace."""
        return {"SLURM_CONF": str(self.path / "etc/slurm.conf")}

    @property
    def release(self):
        return int(self.run("sinfo", "--version").split()[1].partition(".")[0])

    def queue(self, *options, field="%i"):
        """The live jobs, by default. A list of states would miss one that has a flag, such as SIGNALING."""
        return self.run("squeue", "--noheader", "--all", "--array", "--sort=i", f"--format={field}", *options).split()

    def jobs(self, name, field="%i"):
        return self.queue("--states=all", f"--name={name}", field=field)

    def live(self, name):
        return self.queue(f"--name={name}")

    def cancel(self, job_id):
        self.run("scancel", job_id)

    def shown(self, job_id):
        return dict(re.findall(r"(\S+?)=(\S*)", self.run("scontrol", "show", "job", job_id)))

    def await_idle(self):
        eventually(lambda: self.run("sinfo", "-h", "-N", "-p", "main", "-o", "%t").split() == ["idle", "idle"])

    def hurry(self, job_id):
        """A requeued job would sit out two minutes. Started within the same second, its credential is revoked."""
        self.run("scontrol", "update", f"JobId={job_id}", "StartTime=now+3")

    def restart(self, job_id):
        """Wait until a job has been requeued, and hurry it."""
        eventually(lambda: self.shown(job_id)["JobState"] == "PENDING")
        self.hurry(job_id)

    def fail_node(self, node):
        self.run("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test")
        self._bring_back(node)

    def _bring_back(self, node):
        """As after a reboot, with nothing left of its jobs, and with a slurmd that is not still killing them.

        Slurm waits for no node that is down, and leaves that to the two minutes that `hurry` skips. A restarted job's
        steps have the same numbers, so they would get the old steps' signals, and be ended by their last messages.
        """
        eventually(lambda: not any((self.path / "scratch" / node).glob(f"{node}_*")))  # Each step has a socket.
        self.daemon("stop", f"slurmd-{node}")
        self.daemon("start", f"slurmd-{node}")
        self.run("scontrol", "update", f"NodeName={node}", "State=RESUME")

    def preempt(self):
        self.as_user("sbatch", "--partition=urgent", "--nodes=2", "--cpus-per-task=96", "--wrap=true")

    def clear(self):
        """Leave the next test idle nodes, and no job that still asks Slurm something, or queues a successor."""

        def is_empty():
            owners = set(self.queue(field="%u"))
            for owner in owners:
                self.run("scancel", "--quiet", f"--user={owner}")
            return not owners

        eventually(is_empty)
        for node in set(self.run("sinfo", "-h", "--all", "-N", "--states=down", "-o", "%N").split()):
            self._bring_back(node)
        self.await_idle()

    @contextlib.contextmanager
    def without_node(self, node):
        """Give a node up, as Slurm does when its slurmd is silent. What runs there goes on."""
        self.daemon("stop", f"slurmd-{node}")
        self.run("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test")
        try:
            yield
        finally:
            self.daemon("start", f"slurmd-{node}")
            self.run("scontrol", "update", f"NodeName={node}", "State=RESUME")
            self.await_idle()


class Login(BatchLogin):
    def __init__(self, path, slurm):
        super().__init__(path, slurm)
        self.slurm = slurm


@contextlib.contextmanager
def slurm_cluster(path, **settings):
    """The cluster's user can reach the folder that holds `path`, and has Environment Modules."""
    needs_isolation()
    path.parent.chmod(0o755)
    with started("slurm", path, SHARED=str(path.parent), **settings):
        write_profile(Slurm(path).home("slurm"), "modules")
        yield Slurm(path)


def give(folder):
    """Make a folder the Slurm user's, with all that is in it."""
    needs_isolation()
    subprocess.run(["chown", "-R", f"{Slurm.uid}:{Slurm.uid}", folder], check=True)
