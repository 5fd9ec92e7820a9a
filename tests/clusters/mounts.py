"""A mount namespace for one cluster, in which it has accounts and settings that the machine does not get."""

from __future__ import annotations

import contextlib
import ctypes
import os
import stat
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
USER = "researcher"
UID = 61234  # Also the id of the user's group. Debian gives no account an id from this range.
SERVICE_UID = UID + 1  # For daemons that do not run as root.
_CLONE_NEWNS = 0x00020000
_CLONE_NEWUTS = 0x04000000
_CLONE_NEWNET = 0x40000000
_PR_SET_DUMPABLE = 4
_libc = ctypes.CDLL(None, use_errno=True)


def unshare() -> None:
    """From now on, only this process and those that it starts see what it mounts."""
    _check(_libc.unshare(_CLONE_NEWNS))
    _mount("--make-rslave", "/")


def enter(namespace: Path) -> None:
    """Join a cluster's namespace. The process must have one thread, and its working folder becomes /."""
    with namespace.open() as file:
        _check(_libc.setns(file.fileno(), _CLONE_NEWNS))


def unshare_network() -> None:
    """From now on, this process has a network and a host name of its own."""
    _check(_libc.unshare(_CLONE_NEWNET | _CLONE_NEWUTS))


def enter_network(namespaces: Path) -> None:
    """Have this thread join the network and host name of the process whose /proc/PID/ns this is."""
    for name, kind in (("net", _CLONE_NEWNET), ("uts", _CLONE_NEWUTS)):
        with (namespaces / name).open() as file:
            _check(_libc.setns(file.fileno(), kind))


@contextlib.contextmanager
def in_network(namespaces: Path) -> Iterator[None]:
    with open("/proc/thread-self/ns/net") as network, open("/proc/thread-self/ns/uts") as name:
        enter_network(namespaces)
        try:
            yield
        finally:
            for before in (network, name):
                _check(_libc.setns(before.fileno(), 0))


def become_user() -> None:
    os.setgroups([UID])
    os.setgid(UID)
    os.setuid(UID)
    _check(_libc.prctl(_PR_SET_DUMPABLE, 1, 0, 0, 0))  # Or its own files in /proc would stay root's.


def bind(source: Path, target: str) -> None:
    _mount("--bind", source, target)


def unmount(target: str) -> None:
    subprocess.run(["umount", "--no-mtab", target], check=True)


def tmpfs(target: Path) -> None:
    _mount("-t", "tmpfs", "-o", "mode=755", "tmpfs", target)


def overlay(upper: Path, target: str, work: Path) -> None:
    """Lay a folder over the target. It takes all that is written there."""
    work.mkdir()
    _mount("-t", "overlay", "-o", f"lowerdir={target},upperdir={upper},workdir={work}", "overlay", target)


def underlay(lower: Path, target: str) -> None:
    """Show a folder's files in the target too, and make that read-only."""
    _mount("-t", "overlay", "-o", f"lowerdir={lower}:{target}", "overlay", target)


def add_user(home: Path, scratch: Path, user: str = USER, uid: int = UID) -> None:
    # The * says that there is no password, so /etc/shadow needs no line.
    lines = {"passwd": f"{user}:*:{uid}:{uid}::{home}:/bin/bash\n", "group": f"{user}:*:{uid}:\n"}
    for name, line in lines.items():
        is_bound = (scratch / name).exists() and (scratch / name).samefile(f"/etc/{name}")
        (scratch / name).write_text(Path("/etc", name).read_text() + line)
        (scratch / name).chmod(0o644)
        if not is_bound:
            bind(scratch / name, f"/etc/{name}")


def make_site(folder: Path, scratch: Path, home: Path) -> None:
    """Unshare, and add the user, who can reach the cluster's folder, the software and the folder that SHARED names."""
    unshare()
    os.umask(0o022)
    home.mkdir(parents=True, exist_ok=True)
    os.chown(home, UID, UID)
    for each in (folder, folder / "etc", scratch):
        each.chmod(0o755)
    make_reachable([Path(os.environ.get("SHARED") or folder).resolve(), folder, *software()])
    add_user(home, scratch)


def software() -> list[Path]:
    """The checkout, what `make setup` has built, and the Pythons that those were made from."""
    folders = [ROOT, (ROOT / ".build").resolve(), Path(sys.prefix), Path(sys.base_prefix)]
    for python in [*ROOT.glob(".venv/bin/python"), *ROOT.glob(".build/*/bin/python")]:
        folders.append(python.resolve().parents[1])
        if python.is_symlink() and python.readlink().is_absolute():
            folders.append(python.readlink().parents[1])
    return [folder for folder in folders if folder.is_dir()]


def make_reachable(folders: Iterable[Path]) -> None:
    """Where one of these lies below a closed folder such as /root, put an open one there that holds only them."""
    handles = {folder: os.open(folder, os.O_PATH) for folder in sorted(set(folders))}
    for folder, handle in handles.items():
        closed = [parent for parent in folder.parents if parent.exists() and not parent.stat().st_mode & stat.S_IXOTH]
        if closed:
            tmpfs(closed[-1])
        if not folder.exists():
            folder.mkdir(parents=True)
            _mount("--no-canonicalize", "--bind", f"/proc/{os.getpid()}/fd/{handle}", folder)
        os.close(handle)


def _mount(*arguments: str | Path) -> None:
    subprocess.run(["mount", "--no-mtab", *arguments], check=True)


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
