"""A site that guards its logins: a second factor, a jump host, sudo and su. Its accounts exist in its namespace alone.

`ann` logs in, by key. Every account's password is its name and `-password`.

    open      a key is enough; it is also the jump host, and lets root in
    factor    the key, and then ann's password
    code      the key, and then a question of PAM's, as a one-time code is; the answer is ann's password
    inner     has a name that only the jump host can resolve

sudo lets ann become `free` without a password, `service` with hers, and `console` with hers and only on a terminal.
"""

from __future__ import annotations

import os
import shutil
from pathlib import Path

import mounts
from cluster import Cluster, Unsupported, program
from ssh import PYTHON, write_credentials

ACCOUNTS = {name: mounts.UID + number for number, name in enumerate(("ann", "free", "service", "console"), start=1)}
ADDRESSES = {"open": "127.0.0.2", "factor": "127.0.0.3", "inner": "127.0.0.4", "code": "127.0.0.5"}
_SUDO = mounts.ROOT / ".build/sudo/sudo.deb"
# The first two lines are Debian's.
_SUDOERS = """\
Defaults env_reset
Defaults use_pty
Defaults>console requiretty
ann ALL=(free) NOPASSWD: ALL
ann ALL=(service, console) ALL
"""
_PAM = """\
auth required pam_unix.so nodelay
account required pam_permit.so
session required pam_permit.so
"""


def up(cluster: Cluster) -> None:
    if os.getuid() != 0:
        raise Unsupported("only root can make its accounts")
    if not _SUDO.exists():
        raise Unsupported("sudo has not been downloaded; run tests/clusters/install as root")
    sshd, openssl = program("sshd"), program("openssl")
    try:
        mounts.unshare()
    except OSError as error:
        raise Unsupported(f"no mount namespace: {error.strerror}") from None
    cluster.scratch.chmod(0o755)
    mounts.make_reachable([cluster.dir])
    _add_sudo(cluster)
    for name, number in ACCOUNTS.items():
        _add_account(cluster, name, number, cluster.run(openssl, "passwd", "-6", f"{name}-password").strip())
    _append("hosts", f"{ADDRESSES['inner']} inner.example\n")

    Path("/etc/pam.d/sshd").write_text(_PAM)

    port = cluster.reserve_port()
    write_credentials(cluster, port, "ann")
    with (cluster.dir / "known_hosts").open("a") as known:
        known.write(f"[inner.example]:{port} {(cluster.scratch / 'host_key.pub').read_text()}")
    config = cluster.write("etc/sshd.conf", _server_config(cluster, port))
    cluster.publish_namespace()
    cluster.start("sshd", [sshd, "-D", "-e", "-f", config], ready=f"Server listening on {ADDRESSES['open']}")
    hosts = {name: {"ansible_host": address} for name, address in {**ADDRESSES, "inner": "inner.example"}.items()}
    variables = {
        "ansible_port": port,
        "ansible_user": "ann",
        "ansible_ssh_common_args": f"-F {cluster.dir}/ssh_config",
        "ansible_control_path_dir": f"{cluster.scratch}/control",
        "ansible_python_interpreter": PYTHON,
    }
    cluster.write_inventory({"guarded": {"hosts": hosts, "vars": variables}})


def _add_sudo(cluster: Cluster) -> None:
    """From here on, what is written to /etc, /run or /usr stays in the namespace."""
    layers = cluster.scratch / "layers"
    layers.mkdir()
    mounts.tmpfs(layers)
    cluster.run(program("dpkg"), "--extract", _SUDO, layers)
    mounts.overlay(layers / "usr", "/usr", layers / "work-usr")
    shutil.copyfile("/etc/hosts", layers / "etc/hosts")  # In a container it is a mount, which the overlay would hide.
    mounts.overlay(layers / "etc", "/etc", layers / "work-etc")
    mounts.tmpfs(Path("/run"))
    Path("/run/sshd").mkdir()
    Path("/etc/sudoers").write_text(_SUDOERS)


def _add_account(cluster: Cluster, name: str, number: int, password_hash: str) -> None:
    home = cluster.dir / "homes" / name
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    os.chown(home, number, number)
    home.parent.chmod(0o755)
    cluster.dir.chmod(0o755)
    _append("passwd", f"{name}:x:{number}:{number}::{home}:/bin/bash\n")
    _append("group", f"{name}:x:{number}:\n")
    _append("shadow", f"{name}:{password_hash}:19000:0:99999:7:::\n")


def _append(name: str, text: str) -> None:
    with Path("/etc", name).open("a") as file:
        file.write(text)


def _server_config(cluster: Cluster, port: int) -> str:
    listen = "".join(f"ListenAddress {address}:{port}\n" for address in ADDRESSES.values())
    return f"""\
{listen}HostKey {cluster.scratch}/host_key
AuthorizedKeysFile {cluster.scratch}/client_key.pub
AuthenticationMethods publickey
AllowUsers ann root
UsePAM yes
StrictModes no
PermitUserRC no
PidFile none
LogLevel VERBOSE
Subsystem sftp internal-sftp
Match LocalAddress {ADDRESSES["factor"]}
    AuthenticationMethods publickey,password
Match LocalAddress {ADDRESSES["code"]}
    AuthenticationMethods publickey,keyboard-interactive
"""
