"""Hosts that are reached over ssh: one sshd answers for several loopback addresses.

Settings: HOSTS says how many; with ORDINARY=1 the logins are those of an ordinary user, and SHARED is as for Slurm.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

import mounts
from cluster import USER, Cluster, ClusterError, Unsupported, program, setting

ADDRESSES_PER_SSHD = 16  # sshd's own limit
SESSION_PATH = "/usr/local/bin:/usr/bin:/bin"
PYTHON = "/usr/bin/python3"


def up(cluster: Cluster) -> None:
    count = setting("HOSTS", 8, range(1, 129))
    addresses = {f"node{number:02}": f"127.0.0.{number + 1}" for number in range(1, count + 1)}
    is_ordinary = setting("ORDINARY", 0, range(2))
    if is_ordinary:
        cluster.add_user(home(cluster, "node01"))
        cluster.publish_namespace()
        for name in addresses:
            home(cluster, name).mkdir(exist_ok=True)
            os.chown(home(cluster, name), mounts.UID, mounts.UID)
    hosts = serve(cluster, addresses, user=mounts.USER if is_ordinary else USER)
    cluster.write_inventory({"ssh": {"hosts": hosts, "vars": {"jobyard_backend": "host"}}})


def serve(
    cluster: Cluster, addresses: Mapping[str, str], path: str = SESSION_PATH, user: str = USER
) -> dict[str, dict[str, object]]:
    """Accept logins for each name at its address, and return each name's inventory variables."""
    sshd = program("sshd")
    program("ssh")
    program(PYTHON)
    if os.getuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # Only the system's service would create it.

    port = cluster.reserve_port()
    write_credentials(cluster, port, user)
    cluster.write("etc/banner", "*** jobyard test cluster: authorised use only ***\n")
    hosts = list(addresses.items())
    for number, first in enumerate(range(0, len(hosts), ADDRESSES_PER_SSHD), start=1):
        share = dict(hosts[first : first + ADDRESSES_PER_SSHD])
        config = cluster.write(f"etc/sshd-{number}.conf", _server_config(cluster, share, port, path, user))
        cluster.start(f"sshd-{number}", [sshd, "-D", "-e", "-f", config], ready="Server listening on")
    log = cluster.dir / "log"
    cluster.wait_until(
        "sshd to listen on every address",
        lambda: sum(file.read_text().count(f" port {port}.") for file in log.glob("sshd-*.log")) >= len(hosts),
    )

    for name in addresses:
        home(cluster, name).mkdir(parents=True, exist_ok=True)
    try:
        cluster.run(program("ssh"), "-F", cluster.dir / "ssh_config", hosts[0][1], "true")
    except ClusterError:
        raise Unsupported(f"{user} cannot log in, as when the account is locked or has no shell; see {log}") from None
    return {
        name: {
            "ansible_host": address,
            "ansible_port": port,
            "ansible_user": user,
            "ansible_ssh_common_args": f"-F {cluster.dir}/ssh_config",
            # Clusters in different network namespaces may share an address and a port, but not a master.
            "ansible_control_path_dir": f"{cluster.scratch}/control",
            "ansible_python_interpreter": PYTHON,
            "ansible_remote_tmp": f"{home(cluster, name)}/.ansible/tmp",
        }
        for name, address in hosts
    }


def home(cluster: Cluster, name: str) -> Path:
    return cluster.dir / "homes" / name


def write_credentials(cluster: Cluster, port: int, user: str) -> None:
    for key in ("host_key", "client_key"):
        cluster.run(program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", cluster.scratch / key)
    cluster.write("known_hosts", f"[127.0.0.*]:{port} {(cluster.scratch / 'host_key.pub').read_text()}")
    cluster.write(
        "ssh_config",
        f"""\
Port {port}
User {user}
IdentityFile {cluster.scratch}/client_key
IdentitiesOnly yes
UserKnownHostsFile {cluster.dir}/known_hosts
GlobalKnownHostsFile none
StrictHostKeyChecking yes
BatchMode yes
# The default exchange costs many times the CPU, and here both ends share a machine.
KexAlgorithms curve25519-sha256
""",
    )


def _server_config(cluster: Cluster, addresses: Mapping[str, str], port: int, path: str, user: str) -> str:
    common = f"""\
HostKey {cluster.scratch}/host_key
AuthorizedKeysFile {cluster.scratch}/client_key.pub
AuthenticationMethods publickey
AllowUsers {user}
UsePAM no
StrictModes no
PermitUserRC no
PidFile none
MaxStartups 256
MaxSessions 128
Banner {cluster.dir}/etc/banner
Subsystem sftp internal-sftp
"""
    listen = [f"ListenAddress {address}:{port}\n" for address in addresses.values()]
    sessions = [
        f'Match LocalAddress {address}\n    SetEnv HOME={home(cluster, name)} TEST_HOST={name} "PATH={path}"\n'
        for name, address in addresses.items()
    ]
    return "".join([common, *listen, *sessions])
