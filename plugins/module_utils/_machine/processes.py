"""Processes on this machine, known by more than a pid, which the kernel reuses."""

from __future__ import annotations

import contextlib
import os
import signal
import time
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path

from .._job.types import Process

# Every process of a run carries this variable, by which its orphans can be found.
MARKER = "JOBYARD_RUN"
# The processes of `jobyard shell` and `jobyard forward` carry this one, with a random value.
GUEST_MARKER = "JOBYARD_SHELL"
# On the controller these wire Ansible to the driver, and would break any Ansible that a job or hook runs itself.
_DRIVER_VARIABLES = (
    "__JOBYARD",
    "ANSIBLE_STDOUT_CALLBACK",
    "ANSIBLE_LOCAL_TEMP",
    "ANSIBLE_INVENTORY_ANY_",
    "AWX_",
    "RUNNER_OMIT_EVENTS",
    "RUNNER_ONLY_",
)


def heritable_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(_DRIVER_VARIABLES)}


def detach(log: int | None = None, kept: Iterable[int] = ()) -> None:
    """For a fork that stays behind: it must not hold its request's files and sockets open."""
    os.chdir("/")
    nothing = os.open(os.devnull, os.O_RDWR)
    for number, source in enumerate((nothing, log or nothing, log or nothing)):
        os.dup2(source, number)
    # Objects still refer to these, and would close whatever had taken over their numbers.
    for number in set(map(int, os.listdir("/proc/self/fd"))) - {0, 1, 2, nothing, *kept}:
        os.dup2(nothing, number, inheritable=False)


def physical_memory() -> int:
    """In bytes."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def link_of(pid: int, name: str) -> str:
    """Where a link of a process leads, such as `exe`. It is empty once the process has gone."""
    try:
        return os.readlink(f"/proc/{pid}/{name}")
    except OSError:
        return ""


def read_proc(pid: int, name: str, limit: int = 1 << 22) -> bytes:
    """Read a file of a process, which is empty once it has gone."""
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read(limit)
    except OSError:
        return b""


def stat(pid: int) -> list[bytes]:
    """The fields after the name, which may itself hold spaces and brackets. Empty for a process that has ended."""
    fields = read_proc(pid, "stat").rpartition(b")")[2].split()
    # A process whose main thread has exited shows as a zombie while its other threads run on.
    return [] if fields[:1] == [b"Z"] and fields[17] == b"1" else fields


def _start_time(pid: int) -> int | None:
    fields = stat(pid)
    return int(fields[19]) if fields else None


def identity(pid: int) -> Process:
    return {
        "machine": os.uname().nodename,
        "boot_id": Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
        "pid_namespace": os.readlink("/proc/self/ns/pid"),
        "pid": pid,
        "start_time": _start_time(pid),
    }


def is_alive(process: Process) -> bool | None:
    """Say whether a process still runs, or None if that cannot be seen from here."""
    here = identity(process["pid"])
    if here["boot_id"] != process["boot_id"]:
        return False if here["machine"] == process["machine"] else None
    if here["pid_namespace"] != process["pid_namespace"]:
        return None
    return here["start_time"] is not None and here["start_time"] == process["start_time"]


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def in_session(leader: int) -> list[int]:
    return [pid for pid in pids() if stat(pid)[3:4] == [b"%d" % leader]]


@lru_cache(maxsize=None)
def are_some_hidden() -> bool:
    """hidepid hides even one's own process if it is setuid, setgid or, like ssh-agent, undumpable."""
    mounts = [line.split() for line in read_proc(os.getpid(), "mounts").splitlines()]
    return any(fields[1] == b"/proc" and b"hidepid=" in fields[3] for fields in mounts)


def _hidden_children(parent: int) -> list[int]:
    """The parent's own list has them, if the kernel was built with CONFIG_PROC_CHILDREN."""
    try:
        threads = os.listdir(f"/proc/{parent}/task") if are_some_hidden() else []
    except OSError:
        return []
    children = [int(pid) for thread in threads for pid in read_proc(parent, f"task/{thread}/children").split()]
    return [pid for pid in children if not read_proc(pid, "stat") and not has_exited(pid)]


def has_exited(child: int) -> bool | None:
    """Say whether a child of this process only waits to be reaped, or None if there is no such child."""
    try:
        return os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    except ChildProcessError:
        return None


def may_signal(pid: int) -> bool:
    with contextlib.suppress(ProcessLookupError):
        try:
            os.kill(pid, 0)
        except PermissionError:
            return False
    return True


def descendants(roots: Iterable[int]) -> list[int]:
    children: dict[int, list[int]] = {}
    for pid in pids():
        fields = stat(pid)
        if fields:
            children.setdefault(int(fields[1]), []).append(pid)
    found: list[int] = []
    parents = list(roots)
    while parents:
        parents = [child for parent in parents for child in (*children.pop(parent, []), *_hidden_children(parent))]
        found += parents
    return found


def marker_of(pid: int, marker: str = MARKER) -> str | None:
    entries = (os.fsdecode(entry).partition("=") for entry in read_proc(pid, "environ").split(b"\0"))
    return next((value for name, _, value in entries if name == marker), None)


def is_guest(pid: int) -> bool:
    """Whether it is a shell's, beside this process's job. That job may itself have been submitted from a shell."""
    return marker_of(pid, GUEST_MARKER) not in (None, os.environ.get(GUEST_MARKER))


def marked(marker: str) -> list[int]:
    """Find the processes that carry a run's marker, and their descendants."""
    entry = f"{MARKER}={marker}".encode()
    carriers = [pid for pid in pids() if entry in read_proc(pid, "environ").split(b"\0")]
    return sorted({*carriers, *descendants(carriers)} - {os.getpid()})


def send(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def terminate(pids: list[int]) -> None:
    send(pids, signal.SIGTERM)
    send(pids, signal.SIGCONT)  # A stopped process would never see the TERM.


def end(find: Callable[[], list[int]], grace: float, timeout: float) -> bool:
    """TERM, and after the grace KILL, until none is found. False if some outlast the timeout too."""
    pids = find()
    terminate(pids)
    began = time.monotonic()
    while pids and time.monotonic() - began < grace + timeout:
        if time.monotonic() - began >= grace:
            send(pids, signal.SIGKILL)
        time.sleep(0.05)
        pids = find()
    return not pids
