"""A real cluster, and an ordinary user who reaches it from a laptop over ssh."""

import contextlib
import json
import secrets
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ansible_collections.jobyard.core.plugins.module_utils._backends.htcondor.dialect import IS_STRANDED
from clusters import mounts, processes
from support.batch import SITES, site_apart
from support.cluster import Cluster, started
from support.gpus import Gpus
from support.index import Index, serving
from support.slurm import Slurm, slurm_cluster
from support.user import User
from support.yarn import Yarn, yarn_cluster

SECRET_NAME = "SOAK_TOKEN"
GPUS_PER_HOST = 2
# Shorter than the defaults, so that a lost node holds its job up less.
_TIMEOUTS = {"stop": "2s", "silence": "20s", "arrive": "20s"}


class Site:
    def __init__(self, backend: str, folder: Path, cluster: Cluster, index: Index) -> None:
        self.backend, self.folder, self.cluster, self.index = backend, folder, cluster, index
        self.has_scheduler = threading.Event()
        self.has_scheduler.set()
        self.secret = secrets.token_hex(20)
        index.login = f"me:{self.secret}"
        (group,) = json.loads(cluster.inventory.read_text()).values()
        self._hosts = {name: self._with_settings(name, own) for name, own in group["hosts"].items()}
        self.stores = [cluster.home(name) / ".jobyard" for name in self._hosts]
        self.scratch = (cluster.path / "scratch").readlink()
        # The laptop's temporary folder. A longer path would not be used.
        self.temporary = self.scratch / "laptop"
        self.temporary.mkdir()
        self.user = User(folder / "laptop", self.inventory("commands"))
        self.user.environment |= {SECRET_NAME: self.secret, "TMPDIR": str(self.temporary)}
        self.user.marks.chmod(0o777)

    def _with_settings(self, name: str, variables: dict[str, Any]) -> dict[str, Any]:
        env = variables.get("jobyard_env", {}) | {"UV_PYTHON_DOWNLOADS": "never"}
        if self.backend == "host":
            env |= Gpus(self.folder / "gpus" / name, GPUS_PER_HOST).variables
        return variables | {"jobyard_backend": self.backend, "jobyard_env": env, "jobyard_timeouts": _TIMEOUTS}

    def control_folder(self, name: str) -> Path:
        return self.scratch / f"control-{name}"

    def inventory(self, name: str) -> Path:
        """Whoever uses it has ssh masters of their own, so that a fault can hit those alone."""
        own = {"ansible_control_path_dir": str(self.control_folder(name))}
        hosts = {host: variables | own for host, variables in self._hosts.items()}
        file = self.folder / f"inventory-{name}.yml"
        file.write_text(json.dumps({"everywhere": {"hosts": hosts}}))
        return file

    def pids(self) -> set[int]:
        """The cluster's daemons, and all that they have started."""
        return processes.marked_and_descendants(f"JOBYARD_TEST_CLUSTER={self.cluster.path}")

    def without_scheduler(self) -> contextlib.AbstractContextManager[None]:
        if isinstance(self.cluster, Yarn):
            return self.cluster.without("resourcemanager-1")
        return self.cluster.without_controller()

    def delay_after_restart(self, nodes: int) -> float:
        """How long the scheduler's stock timers may keep a job waiting."""
        if self.backend == "htcondor" and nodes > 1:
            return 40 * 60  # The pool's only slots for gangs stay leased to the old schedd.
        if self.backend == "yarn":
            return 10 * 60  # The ResourceManager waits for a master whose launch its restart has cut off.
        return 0

    def delay_in_leaving_queue(self) -> float:
        """How long the scheduler's stock timers may keep a deleted job in the queue."""
        if self.backend == "gridengine":
            return 5 * 60  # Only then does it look again at a job whose delivery a restart has cut off.
        return 0

    def queued(self) -> list[str]:
        """The jobs that the scheduler still has."""
        if isinstance(self.cluster, Yarn):
            return [each["id"] for each in self.cluster.applications() if each["finalStatus"] == "UNDEFINED"]
        if isinstance(self.cluster, Slurm):
            return self.cluster.queue()
        if self.backend == "htcondor":  # jobyard leaves a stranded job alone, for the schedd's sake.
            return self.cluster.run("condor_q", "-all", "-constraint", f"!({IS_STRANDED})", "-af", "ClusterId").split()
        if self.backend == "gridengine":  # With their states, which go with the cluster.
            return self.cluster.run("qstat", "-u", "*").splitlines()[2:]
        return []


def _cluster(backend: str, path: Path) -> contextlib.AbstractContextManager[Cluster]:
    if backend == "host":
        return started("ssh", path, HOSTS="2", ORDINARY="1", SHARED=str(path.parent))
    if backend in SITES:
        return site_apart(backend, path)
    return slurm_cluster(path) if backend == "slurm" else yarn_cluster(path)


@contextlib.contextmanager
def site_of(backend: str, folder: Path) -> Iterator[Site]:
    """Threads that are started meanwhile are in the cluster's network."""
    folder.mkdir()
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(_cluster(backend, folder / "cluster"))
        if backend in SITES:
            stack.enter_context(mounts.in_network(cluster.path / "run/namespaces"))
        yield Site(backend, folder, cluster, stack.enter_context(serving()))
