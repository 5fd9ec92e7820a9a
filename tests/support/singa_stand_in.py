"""Stands in for SINGA 0.3's binary, which no registry has. It trains nothing, and has that binary's manners.

It takes its rank from its arrival in a real ZooKeeper. It aborts on a late peer, a reused id, a missing workspace or a
missing -host; hangs when a peer dies; ignores TERM; and silently starts over when there is nothing to resume.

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
    own = zookeeper.create(f"{path}/proc-", sequence=True, makepath=True)
    order = int(own.rpartition("-")[2])
    require(order < count, "this job id is in use")
    deadline = time.monotonic() + timeout
    while len(zookeeper.get_children(path)) < count:
        require(time.monotonic() < deadline, "a peer has not registered")
        time.sleep(0.05)
    return order


def main():
    conf = Path(option("-conf")).read_text() if option("-conf") else ""
    count, workspace = process_count(conf), Path(setting(conf, "workspace", "."))
    if count > 1:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        require(option("-host"), "no address to bind")
        socket.socket().bind((option("-host"), 0))
    require(0 <= int(option("-singa_job")) < 2**31, "the job id is no int")
    require(workspace.is_dir(), "the workspace does not exist")
    zookeeper = KazooClient(setting(Path(option("-singa_conf")).read_text(), "zookeeper_host", None))
    zookeeper.start()
    job = f"/singa/app/job-{option('-singa_job')}"
    rank = meet(zookeeper, f"{job}/started", count, PEER_TIMEOUT)

    checkpoints = workspace / "checkpoint"
    saved = [int(re.findall(r"\d+", path.name)[0]) for path in checkpoints.glob("step*-worker*")]
    first = max(saved, default=0) if "-resume" in sys.argv else 0
    print(f"proc #{rank} starts at step {first}", file=sys.stderr)
    meet(zookeeper, f"{job}/loaded", count, float("inf"))
    checkpoints.mkdir(exist_ok=True)
    (checkpoints / f"step{first + STEPS}-worker{rank}").touch()

    seen = {"pid": os.getpid(), "argv": sys.argv, "cwd": os.getcwd(), "conf": conf}
    seen |= {name: os.environ.get(name) for name in ("TEST_HOST", "RANK", "LOCAL_WORLD_SIZE", "WORLD_SIZE")}
    seen["born"] = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19]) / os.sysconf("SC_CLK_TCK")
    with open(MARKS / "training", "ab", buffering=0) as file:
        file.write(json.dumps(seen).encode() + b"\n")
    exit_link = MARKS / f"exit-{os.getpid()}"
    while os.environ.get("HOLD") and not (MARKS / "finish").exists():
        if exit_link.is_symlink():
            os._exit(int(exit_link.readlink().name))
        time.sleep(0.1)
    meet(zookeeper, f"{job}/ended", count, float("inf"))
    zookeeper.stop()


main()
