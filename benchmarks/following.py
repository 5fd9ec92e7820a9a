"""Follow a job that writes ten lines a second, over a real sshd: how late the lines are, and what the target spends."""

import os
import subprocess
import time
from pathlib import Path
from statistics import median

from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from pairs import BIN, ON_CLUSTER, arguments, cluster, job_file

LINES, UNTIMED = 150, 30  # The first lines wait for the submit to return.
WRITER = f"import time\nfor _ in range({LINES + 10}): print(time.time(), flush=True); time.sleep(0.1)"


def cpu_seconds(pids: list[int]) -> float:
    """Of these processes, and of the children that they have seen end."""
    stats = [processes.read_proc(pid, "stat").rpartition(b")")[2].split() for pid in pids]
    return sum(int(ticks) for fields in stats for ticks in fields[11:15]) / os.sysconf("SC_CLK_TCK")


def with_argument(word: str) -> list[int]:
    return [pid for pid in processes.pids() if os.fsencode(word) in processes.read_proc(pid, "cmdline")]


def spent(name: str) -> tuple[float, float, float]:
    sshd = with_argument(str(Path("cluster/etc/sshd-1.conf").resolve()))
    supervisor = [pid for pid in with_argument(f"/{name}/1") if b"\0host\0" in processes.read_proc(pid, "cmdline")]
    sessions = set(processes.descendants(sshd)) - {*supervisor, *processes.descendants(supervisor)}
    return time.time(), cpu_seconds(list(sessions)), cpu_seconds(supervisor)


def follow() -> tuple[list[float], float, float]:
    job = job_file(target="node01", run=["/usr/bin/python3", "-c", WRITER])
    delays, readings = [], []
    argv = [BIN / "jobyard", "run", job, *ON_CLUSTER]
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as command:
        for number, line in enumerate(command.stdout or ()):
            delays.append(time.time() - float(line))
            readings += [spent(Path(job).stem)] if number in (UNTIMED, LINES - 10) else []
    seconds, sessions, supervisor = (after - before for before, after in zip(*readings, strict=True))
    return delays[UNTIMED:], sessions / seconds, supervisor / seconds


if __name__ == "__main__":
    given = arguments(__doc__, 3, ["following"])
    with cluster("ssh", HOSTS="1"):
        rounds, sessions, supervisors = zip(*(follow() for _ in range(given.pairs)), strict=True)
    delays = [delay for each in rounds for delay in each]
    print(f"{len(delays)} lines were late by a median of {median(delays):.2f} s, and by {max(delays):.2f} s at most")
    print(f"following took {median(sessions):.1%} of a core, and the supervisor {median(supervisors):.1%}")
