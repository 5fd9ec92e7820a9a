"""The controller's part of a `singa` job: what its conf and host file say, and the hosts to deal it over."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2

from ....module_utils._job.errors import InvalidJob
from ....module_utils._job.kinds import FieldError, suggestion
from ..._engine.targets import hosts_of

_HOSTS_TEMPLATE = Path(__file__).parents[4] / "roles/hostfile/templates/jobyard_singa.j2"


def read(spec: dict[str, Any], hostfile: str | None) -> dict[str, Any]:
    """What is kept with the job as `_singa`, so that a retry needs neither file."""
    block = spec["singa"]
    found: dict[str, Any] = {"processes": 1, "workspace": ""}
    if "conf" in block:
        # To protobuf a lone CR ends no comment, which would then swallow the rest of the file.
        conf = spec["_files"]["singa.conf"] = spec["_files"]["singa.conf"].replace("\r", "\n")
        found |= _cluster(block["conf"], conf)
    if hostfile is not None:
        found["hosts"] = [words[0] for line in hostfile.splitlines() if (words := line.partition("#")[0].split())]
        if not found["hosts"]:
            raise FieldError(f"{block['hostfile']} names no host. Write one on each line.", ("singa", "hostfile"))
    return found


def _cluster(name: str, conf: str) -> dict[str, Any]:
    try:
        from .job_conf import BadConf, cluster_of  # Other jobs should not wait for protobuf to load.
    except ImportError as error:
        problem = f"reading it needs the protobuf library ({error}). Run {sys.executable} -m pip install protobuf"
        raise FieldError(problem, ("singa", "conf")) from None
    try:
        # The parser would refuse bytes that are not UTF-8, as in a layer's name, which SINGA takes as they are.
        return cluster_of(conf.encode(errors="surrogateescape").decode(errors="replace"))._asdict()
    except BadConf as error:
        raise FieldError(f"{name}{f':{error.line}' if error.line else ''}: {error}", ("singa", "conf")) from None


def listed_hosts(spec: dict[str, Any], inventory: list[str]) -> list[str]:
    """The lines of the job's host file, if it has one."""
    hosts: list[str] = spec.get("_singa", {}).get("hosts", [])
    known = dict.fromkeys([*inventory, "localhost"])
    for host in (host for host in hosts if host not in known):
        advice = suggestion(host, known, "hosts") if inventory else "No inventory was found; give one with -i."
        raise InvalidJob(f'singa.hostfile: "{host}" is not a host of the inventory. {advice}')
    return hosts


def ring_of(spec: dict[str, Any], groups: dict[str, Any], pool: list[str]) -> list[str]:
    """The hosts to deal over. `pool` is what the play, and so --limit, leaves of the target."""
    listed = listed_hosts(spec, groups["all"])
    allowed = set(hosts_of(spec["target"], groups) if "target" in spec else listed)
    for host in (host for host in listed if host not in allowed):
        raise InvalidJob(f"singa.hostfile: {host} is not in the job's target. Add it there, or leave out target.")
    ring = [host for host in listed or pool if host in pool]
    if not ring:
        raise InvalidJob("singa.hostfile: none of its hosts is in this play.")
    return ring


def deal(spec: dict[str, Any], ring: list[str], address_of: Callable[[str], str]) -> dict[str, Any]:
    """What the leader needs in order to choose the hosts."""
    lines = _host_lines({host: address_of(host) for host in dict.fromkeys(ring)})
    return {"ring": ring, "count": spec["_singa"]["processes"], "lines": lines}


def _host_lines(addresses: dict[str, str]) -> dict[str, str]:
    """Each host's line of job.hosts. The hosts have no Jinja2, and only the leader learns which lines are needed."""
    entries = [{"name": host, "address": address, "slots": 1} for host, address in addresses.items()]
    template = jinja2.Template(_HOSTS_TEMPLATE.read_text(), trim_blocks=True)
    return dict(zip(addresses, template.render(hostfile_entries=entries).splitlines(), strict=True))
