"""Stands in for SINGA 0.3's binary, which no registry has. It trains nothing, and has that binary's manners.

It takes its rank from its arrival in a real ZooKeeper. It aborts on a late peer, a reused id, a missing workspace or a
missing -host; hangs when a peer dies; and ignores TERM. Only the first group's workers save, each a part. Each process
resumes from its own disk, silently starts over when that has nothing, and invents the parts that are missing.

With $DEFAULT_BUILD it has no ZooKeeper. The process whose folder $LATE names lets another reach ZooKeeper first.
With $HOLD it runs until the folder $MARKS has `finish`, or a link `exit-PID` names an exit code.
"""

import json
import os
import re
import signal
import socket
import sys
import time
from pathlib import Path

from kazoo.client import KazooClient
from kazoo.handlers.threading import KazooTimeoutError

PEER_TIMEOUT = 8
STEPS = 100
MARKS = Path(os.environ["MARKS"])


def option(name):
    return sys.argv[sys.argv.index(name) + 1] if name in sys.argv else None


def setting(text, key, default):
    found = re.search(rf'^\s*{key}:\s*"?([^"\s]+)', text, re.MULTILINE)
    return found[1] if found else default


def process_count(conf):
    workers, servers = (
        int(setting(conf, f"n{role}_groups", 1))
        * int(setting(conf, f"n{role}s_per_group", 1))
        // int(setting(conf, f"n{role}s_per_procs", 1))
        for role in ("worker", "server")
    )
    return workers + servers if setting(conf, "server_worker_separate", "") == "true" else max(workers, servers)


def require(condition, problem):
    if not condition:
        print(f"Check failed: {problem}", file=sys.stderr)
        os.abort()


def meet(zookeeper, path, count, timeout):
    """Arrive at a path, wait for the others, and return the order of arrival."""
    if not zookeeper:
        return 0
    own = zookeeper.create(f"{path}/proc-", sequence=True, makepath=True)
    order = int(own.rpartition("-")[2])
    require(order < count, "this job id is in use")
    deadline = time.monotonic() + timeout
    while len(zookeeper.get_children(path)) < count:
        require(time.monotonic() < deadline, "a peer has not registered")
        time.sleep(0.05)
    return order


def connect(count):
    if os.environ.get("DEFAULT_BUILD"):
        require(count == 1, "No message passing lib is linked")
        return None
    zookeeper = KazooClient(setting(Path(option("-singa_conf")).read_text(), "zookeeper_host", None))
    try:
        zookeeper.start(PEER_TIMEOUT)
    except KazooTimeoutError:
        require(False, "Cannot connect to zookeeper")
    return zookeeper


def load(checkpoints):
    """The highest step on this disk, whatever else the name holds, and what its files say."""
    steps = {path: int(found[1]) for path in checkpoints.iterdir() if (found := re.search(r"step(\d+)", path.name))}
    first = max(steps.values(), default=0)
    return first, [path.read_text() for path in sorted(steps) if steps[path] == first]


def save(checkpoints, step, conf, rank):
    per_process = int(setting(conf, "nworkers_per_procs", 1))
    for worker in range(int(setting(conf, "nworkers_per_group", 1))):
        if worker // per_process == rank:
            (checkpoints / f"step{step}-worker{worker}").write_text(f"part {worker} of step {step}")


def main():
    conf = Path(option("-conf")).read_text() if option("-conf") else ""
    count, workspace = process_count(conf), Path(setting(conf, "workspace", "."))
    if count > 1:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        require(option("-host"), "no address to bind")
        socket.socket().bind((option("-host"), 0))
    require(0 <= int(option("-singa_job")) < 2**31, "the job id is no int")
    require(workspace.is_dir(), "the workspace does not exist")
    zookeeper = connect(count)
    job = f"/singa/app/job-{option('-singa_job')}"
    if os.environ.get("LATE") == Path.cwd().name:
        while not zookeeper.exists(f"{job}/started") or not zookeeper.get_children(f"{job}/started"):
            time.sleep(0.05)
    rank = meet(zookeeper, f"{job}/started", count, PEER_TIMEOUT)

    checkpoints = workspace / "checkpoint"
    checkpoints.mkdir(exist_ok=True)
    first, parts = load(checkpoints) if "-resume" in sys.argv else (0, [])
    print(f"proc #{rank} starts at step {first}", file=sys.stderr)
    meet(zookeeper, f"{job}/loaded", count, float("inf"))
    save(checkpoints, first + STEPS, conf, rank)

    seen = {"pid": os.getpid(), "argv": sys.argv, "cwd": os.getcwd(), "conf": conf, "step": first, "parts": parts}
    seen |= {name: os.environ.get(name) for name in ("TEST_HOST", "RANK", "LOCAL_WORLD_SIZE", "WORLD_SIZE", "SEEN")}
    seen["born"] = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19]) / os.sysconf("SC_CLK_TCK")
    with open(MARKS / "training", "ab", buffering=0) as file:
        file.write(json.dumps(seen).encode() + b"\n")
    exit_link = MARKS / f"exit-{os.getpid()}"
    while os.environ.get("HOLD") and not (MARKS / "finish").exists():
        if exit_link.is_symlink():
            os._exit(int(exit_link.readlink().name))
        time.sleep(0.1)
    meet(zookeeper, f"{job}/ended", count, float("inf"))
    if zookeeper:
        zookeeper.stop()


main()
