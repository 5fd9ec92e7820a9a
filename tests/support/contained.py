"""Jobs in containers, as the ordinary user of a cluster with CONTAINERS=1."""

import os
import uuid

from ansible_collections.jobyard.core.plugins.module_utils._environments.image.podman import Podman
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import EnvironmentNeeded, error_of_kind
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from ansible_collections.jobyard.core.plugins.module_utils._operations import environments, submit

from . import images
from .cluster import ROOT, make_folder
from .slurm import Login
from .target import Target


class ContainerTarget(Login):
    """Slurm's login node, or plain hosts of the same user."""

    def __init__(self, path, cluster, backend, runtime):
        super().__init__(path, cluster)
        self.registry = images.registry_of(cluster)
        self.image = f"docker://{self.registry}/tiny:1"
        self.temporary = path / "tmp"
        make_folder(self.temporary)
        self.unreaped = set()
        self.note_unreaped()
        self.variables |= {
            "jobyard_backend": backend,
            "jobyard_env": {"MARKS": str(self.marks)},
            "jobyard_container": {"runtime": runtime, "mounts": [str(self.marks)]},
        }

    def target_folder(self, host="n1"):
        is_slurm = self.variables["jobyard_backend"] == "slurm"
        return super().target_folder(host) if is_slurm else Target.target_folder(self, host)

    def become_user(self):
        if os.getuid() != self.slurm.uid:
            super().become_user()
            os.environ["PATH"] += f":{(ROOT / '.build/containers/apptainer/bin').resolve()}"

    def lead(self, **options):
        return super().lead(**{"image": self.image, **options})

    def call(self, operation, host="n1", **request):
        """A submit has the image prepared, as the engine would. The mark `said` gets the builders' output."""
        if operation is not submit.submit:
            return super().call(operation, host, **request)
        try:
            return super().call(operation, host, **request)
        except EnvironmentNeeded as need:
            resolved = need.pinned
        for each in request["gang"].get("hosts", [host]):
            resolved = self._prepare(each, request, resolved)
        return super().call(operation, host, **request, resolved=resolved)

    def _prepare(self, host, submitted, pinned):
        request = {"id": uuid.uuid4().hex, "spec": submitted["spec"], "secrets": submitted["secrets"], "offset": 0}

        def prepare(backend, store, request):
            reply = environments.prepare(backend, store, request)
            return {**reply, "output": reply["output"].decode("latin-1")}

        while True:
            reply = self.call(prepare, host, **request, pinned=pinned, inputs={})
            request["offset"] += len(reply["output"])
            with (self.marks / "said").open("a", encoding="latin-1") as said:
                said.write(reply["output"])
            if "failure" in reply:
                raise error_of_kind(**reply["failure"])
            if "resolved" in reply:
                return reply["resolved"]

    def podman(self, *arguments):
        variables = {"XDG_RUNTIME_DIR": f"/run/user/{self.slurm.uid}"}
        return self.slurm.as_user("podman", *arguments, env=variables)

    def supervisors(self):
        """The first node's outer and inner process, which under Slurm no receipt names."""
        inner = self.ancestor_of(self.await_marks("pids")[0])
        return int(processes.stat(inner)[1]), inner

    @staticmethod
    def ancestor_of(pid):
        while b".pyz" not in processes.read_proc(int(pid), "cmdline"):
            pid = int(processes.stat(int(pid))[1])
        return int(pid)

    def survivors(self):
        """Podman keeps one process for each user, which the first of its commands starts."""
        others = [pid for pid in self.processes() if processes.read_proc(pid, "comm").strip() not in Podman.residents]
        return [processes.read_proc(pid, "cmdline") for pid in others]

    def note_unreaped(self):
        """Podman cannot remove a container whose process is a zombie, and init may take its time, or never reap."""
        self.unreaped |= {pid for pid in processes.pids() if not processes.stat(pid)}

    def leftovers(self):
        """What a job that has ended must not leave: processes, scratch folders and Podman's containers."""
        found = self.survivors()
        found += [path.name for path in self.temporary.glob("jobyard-container-*")]
        if self.variables["jobyard_container"]["runtime"] == "podman":
            listed = self.podman("ps", "--all", "--format={{.Pid}} {{.Status}}").splitlines()
            found += [line for line in listed if int(line.split()[0]) not in self.unreaped]
        return found
