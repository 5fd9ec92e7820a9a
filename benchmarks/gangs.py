"""Time a gang on a real sshd, from the command's start until its last rank runs."""

import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from pairs import arguments, cluster, compare, empty_playbook, job_file, jobyard, ping

PYTHON = ["/usr/bin/python3", "-ISc"]
IMPORTS = "import json, pathlib, socket, subprocess, sys, typing"


def until_all_run(count: int, start: Callable[[int, Path], None]) -> float:
    with tempfile.TemporaryDirectory() as name:
        marks, began = Path(name), time.time()
        start(count, marks)
        return max(mark.stat().st_mtime for mark in all_of(count, marks, "*")) - began


def all_of(count: int, folder: Path, pattern: str) -> list[Path]:
    deadline = time.monotonic() + 120
    while len(found := list(folder.glob(pattern))) < count:
        assert time.monotonic() < deadline, f"only {len(found)} of {folder}/{pattern}"
        time.sleep(0.1)
    return found


def by_jobyard(count: int, marks: Path) -> None:
    job = job_file(target=f"first{count}", nodes="all", run=f': > "{marks}/$RANK"')
    jobyard("run", "-d", job, "-i", "groups.ini")
    all_of(count, Path("cluster/homes"), f"*/.jobyard/jobs/*/{Path(job).stem}/1/outcome.json")


def on_all_at_once(commands: list[str], *options: str) -> None:
    ssh = ["ssh", "-q", "-F", "cluster/ssh_config", *options]
    clients = [subprocess.Popen([*ssh, f"127.0.0.{2 + rank}", command]) for rank, command in enumerate(commands)]
    assert not any([client.wait() for client in clients])  # noqa: C419


def by_ssh_loop(count: int, marks: Path) -> None:
    """As SINGA's script does it: a new connection to each host."""
    on_all_at_once([f': > "{marks}/{rank}"' for rank in range(count)])


def by_bare_processes(count: int, marks: Path) -> None:
    """The processes that jobyard needs, with none of its code: Ansible, then a runtime, a login and a supervisor."""
    supervisor = [*PYTHON, f"{IMPORTS}, ssl; subprocess.run(['bash', '-c', ': > ' + sys.argv[1]])"]
    runtime = [*PYTHON, f"{IMPORTS}; subprocess.run(['bash', '-lc', ':']); subprocess.run(sys.argv[1:])"]
    empty_playbook()
    on_all_at_once(
        [shlex.join([*runtime, *supervisor, f"{marks}/{rank}"]) for rank in range(count)],
        *("-o", "ControlMaster=auto", "-o", "ControlPersist=60", "-S", "master-%h"),
    )


if __name__ == "__main__":
    given = arguments(__doc__, 7, ["32", "128"])
    counts = [32, 128] if "128" in given.only else [32]
    with cluster("ssh", HOSTS=str(counts[-1])):
        groups = [f"[first{count}]\n" + "".join(f"node{1 + n:02}\n" for n in range(count)) for count in counts]
        Path("groups.ini").write_text("".join(groups))
        gangs = {
            count: {f"{count} ranks on {count} hosts": partial(until_all_run, count, by_jobyard)} for count in counts
        }
        if "32" in given.only:
            baselines = {"ping": partial(ping, "first32", "-i", "groups.ini")}
            baselines["ssh loop"] = partial(until_all_run, 32, by_ssh_loop)
            floor = {"floor: the bare processes": partial(until_all_run, 32, by_bare_processes)}
            compare(given.pairs, gangs[32] | floor, baselines)
        if "128" in given.only:
            compare(min(given.pairs, 3), gangs[128], gangs[32])
