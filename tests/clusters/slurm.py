"""A Slurm cluster of two nodes, behind a login node that is reached over ssh.

The daemons run as root, and logins are those of an ordinary user, who exists only in the cluster's mount namespace.

Settings: ACCOUNTING=1 adds slurmdbd; HIDDEN=1 adds two nodes in a hidden partition; MIN_JOB_AGE and MESSAGE_TIMEOUT are
seconds; EXTRA_CONF is more slurm.conf; SHARED is a folder that the user can reach even if those above it are closed;
CONTAINERS=1 gives the user Apptainer, Podman and a registry.
"""

from __future__ import annotations

import os
import secrets
import socket
from pathlib import Path

import containers
import mounts
import ssh
from cluster import USER, Cluster, Unsupported, program, setting

NODES = ("n1", "n2")
HIDDEN_NODES = ("h1", "h2")
CPUS = 96
GPUS = 8


def up(cluster: Cluster) -> None:
    accounting = setting("ACCOUNTING", 0, range(2))
    for name in ("munged", "slurmctld", "slurmd", "sinfo", *(("mariadbd", "slurmdbd") if accounting else ())):
        program(name)
    address = _own_address()
    hidden = HIDDEN_NODES if setting("HIDDEN", 0, range(2)) else ()
    _make_site(cluster)
    conf = cluster.dir / "etc" / "slurm.conf"
    env = {"SLURM_CONF": str(conf)}
    text = _slurm_conf(cluster, address, hidden)

    # Users get the same release of the commands as the daemons, wherever PATH found it.
    path = [os.path.dirname(program("sbatch")), *ssh.SESSION_PATH.split(":")]
    if setting("CONTAINERS", 0, range(2)):
        path.append(str(containers.provide(cluster)))
    login = ssh.serve(cluster, {"slurm": "127.0.0.2"}, ":".join(dict.fromkeys(path)), mounts.USER)["slurm"]
    _start_munge(cluster)
    if accounting:
        text += _start_accounting(cluster, address, env)
    cluster.write("etc/slurm.conf", f"{text}{os.environ.get('EXTRA_CONF', '')}\n")
    _write_node_files(cluster, env)

    cluster.start("slurmctld", [program("slurmctld"), "-D"], ready="Running as primary controller", env=env)
    for node in NODES + hidden:
        cluster.start(f"slurmd-{node}", [program("slurmd"), "-D", "-N", node], ready="slurmd started on", env=env)
    states = (program("sinfo"), "--noheader", "--Node", "--partition=main,hidden", "--format=%t")
    cluster.wait_until("idle nodes", lambda: cluster.run(*states, env=env).split() == ["idle"] * len(NODES + hidden))

    cluster.write("env", f"export SLURM_CONF={conf}\n")
    cluster.write_inventory({"all": {"hosts": {"slurm": {**login, "jobyard_backend": "slurm"}}}})


def _make_site(cluster: Cluster) -> None:
    """Give the cluster a user, and put slurm.conf where Slurm's commands find it without a variable."""
    cluster.add_user(ssh.home(cluster, "slurm"))
    mounts.bind(cluster.dir / "etc", "/etc/slurm")
    cluster.publish_namespace()


def _own_address() -> str:
    # Slurm's daemons can listen on all addresses or on that of the host's name, and on nothing else.
    name = socket.gethostname()
    try:
        address = socket.gethostbyname(name)
    except OSError:
        address = "no address"
    if not address.startswith("127."):
        raise Unsupported(f"{name} resolves to {address}, not to loopback; run as root under tests/clusters/isolated")
    return address


def _munge_socket(cluster: Cluster) -> Path:
    return cluster.scratch / "munge.sock"


def _start_munge(cluster: Cluster) -> None:
    key = cluster.scratch / "munge.key"
    key.touch(0o600)
    key.write_bytes(secrets.token_bytes(128))
    argv = [
        program("munged"),
        "--foreground",
        "--origin=127.0.0.1",
        f"--socket={_munge_socket(cluster)}",
        f"--key-file={key}",
        f"--pid-file={cluster.scratch}/munged.pid",
        f"--seed-file={cluster.scratch}/munged.seed",
    ]
    cluster.start("munged", argv, ready="work thread")


def _slurm_conf(cluster: Cluster, address: str, hidden: tuple[str, ...]) -> str:
    host = socket.gethostname().partition(".")[0]
    nodes = "\n".join(
        f"NodeName={node} NodeHostname={host} NodeAddr={address} Port={cluster.reserve_port()}"
        for node in NODES + hidden
    )
    hidden_partition = f"PartitionName=hidden Nodes={','.join(hidden)} Hidden=YES" if hidden else ""
    return f"""\
ClusterName=jobyard
SlurmctldHost={host}({address})
SlurmctldPort={cluster.reserve_port()}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={USER}
SlurmdUser={USER}
AuthInfo=socket={_munge_socket(cluster)}
StateSaveLocation={cluster.scratch}/state
SlurmdSpoolDir={cluster.scratch}/%n
SlurmctldPidFile={cluster.scratch}/slurmctld.pid
SlurmdPidFile={cluster.scratch}/slurmd-%n.pid
MailProg=/bin/true
MpiDefault=none
# Tests leave this machine's cgroups alone.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none

SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
# Sites that schedule memory set a default, or each job would take all of a node's.
DefMemPerCPU=100
# Jobs start sooner, which only makes tests quicker. KillWait, JobRequeue and ReturnToService are stock.
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
MinJobAge={setting("MIN_JOB_AGE", 300, range(86401))}
MessageTimeout={setting("MESSAGE_TIMEOUT", 10, range(1, 101))}

# The nodes claim more than this machine has.
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=DEFAULT Sockets=1 CoresPerSocket={CPUS} ThreadsPerCore=1 RealMemory=512000 Gres=gpu:{GPUS}
{nodes}
PartitionName=main Nodes={",".join(NODES)} Default=YES
PartitionName=short Nodes={",".join(NODES)} MaxTime=10 MaxNodes=1
{hidden_partition}
"""


def _write_node_files(cluster: Cluster, env: dict[str, str]) -> None:
    # A GPU counts only if it has a device file, but any device will do.
    for index in range(GPUS):
        (cluster.scratch / f"gpu{index}").symlink_to(os.devnull)
    cluster.write("etc/gres.conf", f"Name=gpu File={cluster.scratch}/gpu[0-{GPUS - 1}]\n")
    cluster.write("etc/plugstack.conf", "")
    # Later releases want systemd's cgroups unless told otherwise, and earlier ones do not know the setting.
    release = cluster.run(program("slurmd"), "-V", env=env).split()[-1]
    cluster.write("etc/cgroup.conf", "CgroupPlugin=disabled\n" if int(release.split(".")[0]) >= 24 else "")


def _start_accounting(cluster: Cluster, address: str, env: dict[str, str]) -> str:
    """Start slurmdbd, and return the lines of slurm.conf that lead to it."""
    port, database_port, password = cluster.reserve_port(), cluster.reserve_port(), secrets.token_hex()
    _start_database(cluster, database_port, password)
    conf = f"""\
DbdHost=localhost
DbdAddr={address}
DbdPort={port}
CommunicationParameters=NoInAddrAny
SlurmUser={USER}
AuthInfo=socket={_munge_socket(cluster)}
PidFile={cluster.scratch}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StoragePort={database_port}
StorageUser=slurm
StoragePass={password}
"""
    cluster.write("etc/slurmdbd.conf", conf, mode=0o600)
    cluster.start("slurmdbd", [program("slurmdbd"), "-D"], ready=" started", env=env)
    return f"""\
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost={address}
AccountingStoragePort={port}
AccountingStoragePass={_munge_socket(cluster)}
AccountingStorageTRES=gres/gpu
AccountingStoreFlags=job_comment
"""


def _start_database(cluster: Cluster, port: int, password: str) -> None:
    options = [
        "--no-defaults",
        f"--user={USER}",
        f"--datadir={cluster.scratch}/database",
        f"--tmpdir={cluster.scratch}",  # Servers that share one remove each other's temporary tables.
        "--skip-name-resolve",
        "--innodb-log-file-size=16M",
        "--innodb-flush-log-at-trx-commit=0",
    ]
    cluster.run(program("mariadb-install-db"), *options, "--skip-test-db")
    grant = f"GRANT ALL ON slurm_acct_db.* TO slurm@'127.0.0.1' IDENTIFIED BY '{password}';\n"
    options += [
        "--bind-address=127.0.0.1",
        f"--port={port}",
        f"--socket={cluster.scratch}/mariadb.sock",
        f"--init-file={cluster.write('etc/grant.sql', grant, mode=0o600)}",
    ]
    cluster.start("mariadbd", [program("mariadbd"), *options], ready="ready for connections")
