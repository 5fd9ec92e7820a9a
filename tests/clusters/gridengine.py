"""A Grid Engine cluster of two nodes, behind a login node that is reached over ssh. See batch_site.py.

Settings: SHARED and CONTAINERS, as for Slurm.
"""

from __future__ import annotations

import re
import shutil
from pathlib import Path

import batch_site
from batch_site import NODES
from cluster import Cluster, ClusterError, program

_ADDRESSES = {"head": "10.99.0.1", "n1": "10.99.0.11", "n2": "10.99.0.12"}
_ROOT, _SPOOL, _SHARE = Path("/var/lib/gridengine"), Path("/var/spool/gridengine"), Path("/usr/share/gridengine")
_IN_FOREGROUND = {"SGE_ND": "1"}
# By name, each parallel environment's allocation rule.
_ENVIRONMENTS = {"smp": "$pe_slots", "pairs": "2", "fill": "$fill_up"}


def up(cluster: Cluster) -> None:
    # A node knows a job's processes by an extra group id, and would kill those of another node that has the same.
    first_group = 1000 * cluster.reserve_port()
    unpacked = batch_site.make(cluster, "gridengine", _ADDRESSES)
    _make_cell(cluster, unpacked)
    _make_network(cluster)
    cluster.start("controller", ["/usr/sbin/sge_qmaster"], ready="", env=_IN_FOREGROUND)
    cluster.wait_until("qmaster to answer", lambda: _answers(cluster))
    _configure(cluster)
    for number, node in enumerate(NODES):
        groups = first_group + 500 * number
        cluster.run("qconf", "-Aconf", cluster.write(f"etc/{node}", f"gid_range {groups}-{groups + 400}\n"))
        argv = [*_in_network_of(cluster, node), *batch_site.named(node, "/usr/sbin/sge_execd")]
        cluster.start(f"node-{node}", argv, ready="", env=_IN_FOREGROUND)
    batch_site.serve_logins(cluster, "gridengine")
    cluster.wait_until("the nodes", lambda: "-NA-" not in cluster.run("qstat", "-f"))
    for node in NODES:
        cluster.run("qconf", "-mattr", "exechost", "complex_values", "gpu=4", node)


def _make_cell(cluster: Cluster, unpacked: Path) -> None:
    shutil.copytree(unpacked / _ROOT.relative_to("/"), _ROOT, symlinks=True, dirs_exist_ok=True)
    common = _ROOT / "default/common"
    for folder in (common, _SPOOL / "spooldb", _SPOOL / "qmaster/job_scripts", _SPOOL / "execd"):
        folder.mkdir(parents=True)
    (common / "bootstrap").write_text(_with((_SHARE / "default-bootstrap").read_text(), admin_user="none"))
    (common / "act_qmaster").write_text("head\n")
    Path("/etc/default/gridengine").write_text("export SGE_QMASTER_PORT=6444 SGE_EXECD_PORT=6445\n")
    cluster.run(_SHARE / "scripts/init_cluster", _ROOT, "default", _SPOOL / "spooldb", "root")


def _make_network(cluster: Cluster) -> None:
    """Each sge_execd listens on all addresses at one port, so a node needs a network namespace. A bridge joins them."""
    ip = program("ip")
    cluster.run(ip, "link", "add", "site", "up", "type", "bridge")
    cluster.run(ip, "address", "add", f"{_ADDRESSES['head']}/24", "dev", "site")
    for node in NODES:
        holder = ["unshare", "--net", "sh", "-c", "echo apart; exec sleep infinity"]
        cluster.start(f"network-{node}", holder, ready="apart")
        peer = ["peer", "eth0", "netns", str(cluster.pid(f"network-{node}"))]
        cluster.run(ip, "link", "add", node, "master", "site", "up", "type", "veth", *peer)
        for step in (f"address add {_ADDRESSES[node]}/24 dev eth0", "link set eth0 up", "link set lo up"):
            cluster.run(*_in_network_of(cluster, node), ip, *step.split())


def _in_network_of(cluster: Cluster, node: str) -> list[str]:
    return ["nsenter", f"--net=/proc/{cluster.pid(f'network-{node}')}/ns/net"]


def _answers(cluster: Cluster) -> bool:
    try:
        return bool(cluster.run("qconf", "-sh"))
    except ClusterError:
        return False


def _configure(cluster: Cluster) -> None:
    def load(option: str, name: str, text: str) -> None:
        cluster.run("qconf", option, cluster.write(f"etc/{name}", text))

    def edit(show: str, option: str, name: str, **values: str) -> None:
        load(option, name, _with(cluster.run("qconf", show), **values))

    cluster.run("qconf", "-as", ",".join(_ADDRESSES))
    cluster.run("qconf", "-ah", ",".join(NODES))
    # These only make tests quicker. The accounting's delay and the queue's `notify` are stock.
    edit("-sconf", "-Mconf", "global", mailer="/bin/true", load_report_time="00:00:05")
    edit("-ssconf", "-Msconf", "scheduler", schedule_interval="0:0:2", flush_submit_sec="1", flush_finish_sec="1")
    # As at a site that schedules GPUs.
    complexes = cluster.run("qconf", "-sc")
    load("-Mc", "complexes", f"{complexes}gpu gpu INT <= YES YES 0 0\n")
    for name, rule in _ENVIRONMENTS.items():
        template = (_SHARE / "util/resources/pe/mpi").read_text()
        values = {"pe_name": name, "slots": "999", "allocation_rule": rule, "control_slaves": "TRUE"}
        load("-Ap", "pe", _with(template, **values, start_proc_args="NONE", stop_proc_args="NONE"))
    # The nodes claim more than this machine has, so its load must not close them.
    queue = {"hostlist": " ".join(NODES), "slots": "16", "pe_list": " ".join(_ENVIRONMENTS), "load_thresholds": "NONE"}
    # The nodes share /tmp, and each would clear away the other's folder of a parallel job.
    for node in NODES:
        (cluster.scratch / node).mkdir()
    queue["tmpdir"] = ",".join(["/tmp", *(f"[{node}={cluster.scratch / node}]" for node in NODES)])
    edit("-sq", "-Aq", "queue", qname="main", **queue)
    edit("-sq", "-Aq", "queue", qname="short", seq_no="1", h_rt="0:10:0", **queue)


def _with(text: str, **values: str) -> str:
    text = re.sub(r"\\\n *", "", text)
    for key, value in values.items():
        text = re.sub(rf"^{key}\s.*", f"{key} {value}", text, flags=re.MULTILINE)
    return text
