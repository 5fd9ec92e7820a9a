"""The controller's part of a `singa` job: what its conf and host file say, and the hosts that it goes round."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from pathlib import Path

import jinja2

from ....module_utils._job.errors import InvalidJob
from ....module_utils._job.kinds import FieldError
from ....module_utils._job.messages import RoundRobin
from ....module_utils._job.types import SingaFiles, Spec
from ..._engine.targets import hosts_of
from ..._jobfile.loading import LoadedJob, named_text
from ..controller import ProgramController

_HOSTS_TEMPLATE = Path(__file__).parents[4] / "roles/hostfile/templates/jobyard_singa.j2"


class Controller(ProgramController):
    def read_files(self, job: LoadedJob) -> None:
        spec = job["spec"]
        spec["_singa"] = _read(spec, named_text(job, "singa", "hostfile") if "hostfile" in spec["singa"] else None)

    def hosts_in_file(self, spec: Spec) -> list[str]:
        return list(spec["_singa"].get("hosts", []))

    def ring(self, spec: Spec, groups: Mapping[str, list[str]], pool: list[str]) -> list[str]:
        listed = self.listed_hosts(spec, groups["all"])
        allowed = set(hosts_of(spec["target"], groups) if "target" in spec else listed)
        for host in (host for host in listed if host not in allowed):
            raise InvalidJob(f"singa.hostfile: {host} is not in the job's target. Add it there, or leave out target.")
        ring = [host for host in listed or pool if host in pool]
        if not ring:
            raise InvalidJob("singa.hostfile: none of its hosts is in this play.")
        return ring

    def round_robin(self, spec: Spec, ring: list[str], address_of: Callable[[str], str]) -> RoundRobin:
        lines = _host_lines({host: address_of(host) for host in dict.fromkeys(ring)})
        return {"ring": ring, "count": spec["_singa"]["processes"], "lines": lines}


def _read(spec: Spec, hostfile: str | None) -> SingaFiles:
    """What is kept with the job as `_singa`, so that a retry needs neither file."""
    block = spec["singa"]
    found: SingaFiles = {"processes": 1, "workspace": ""}
    if "conf" in block:
        # To protobuf a lone CR ends no comment, which would then swallow the rest of the file.
        conf = spec["_files"]["singa.conf"] = spec["_files"]["singa.conf"].replace("\r", "\n")
        found = _cluster(block["conf"], conf)
    if hostfile is not None:
        found["hosts"] = [words[0] for line in hostfile.splitlines() if (words := line.partition("#")[0].split())]
        if not found["hosts"]:
            raise FieldError(f"{block['hostfile']} names no host. Write one on each line.", ("singa", "hostfile"))
    return found


def _cluster(name: str, conf: str) -> SingaFiles:
    try:
        from .job_conf import BadConf, cluster_of  # Other jobs should not wait for protobuf to load.
    except ImportError as error:
        problem = f"reading it needs the protobuf library ({error}). Run {sys.executable} -m pip install protobuf"
        raise FieldError(problem, ("singa", "conf")) from None
    try:
        # The parser would refuse bytes that are not UTF-8, as in a layer's name, which SINGA takes as they are.
        cluster = cluster_of(conf.encode(errors="surrogateescape").decode(errors="replace"))
    except BadConf as error:
        raise FieldError(f"{name}{f':{error.line}' if error.line else ''}: {error}", ("singa", "conf")) from None
    return {
        "processes": cluster.processes,
        "workspace": cluster.workspace,
        "workers_per_group": cluster.workers_per_group,
    }


def _host_lines(addresses: dict[str, str]) -> dict[str, str]:
    """Each host's line of job.hosts. The hosts have no Jinja2, and only the leader learns which lines are needed."""
    entries = [{"name": host, "address": address, "slots": 1} for host, address in addresses.items()]
    template = jinja2.Template(_HOSTS_TEMPLATE.read_text(), trim_blocks=True)
    return dict(zip(addresses, template.render(hostfile_entries=entries).splitlines(), strict=True))
