"""Measure how soon a wait notices a Slurm job's end, and how often it asks slurmctld, beside Slurm's own ways to wait.

Run it under tests/clusters/isolated. jobyard waits over ssh, and the baselines on the login node itself.
"""

import argparse
import json
import random
import re
import statistics
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pairs import BIN, cluster

SQUEUE_LOOP = 'id=$(sbatch --parsable "$@"); while [ -n "$(squeue --noheader --jobs=$id)" ]; do sleep 1; done'
SETTLING_S = 15

# Given a job's command and its --array, a way to wait gives the command line that submits it and returns at its end.
Way = Callable[[str, str | None], list[str]]


def jobyard(run: str, array: str | None) -> list[str]:
    name = uuid.uuid4().hex
    job = {"name": name, "target": "slurm", "run": run, "slurm": {"array": array} if array else {}}
    Path(f"{name}.yml").write_text(json.dumps(job))
    return [str(BIN / "jobyard"), "run", f"{name}.yml", "-i", "cluster/inventory.yml"]


def sbatch_options(run: str, array: str | None) -> list[str]:
    return [f"--wrap={run}", *([f"--array={array}"] if array else [])]


WAYS: dict[str, Way] = {
    "jobyard run": jobyard,
    "sbatch --wait": lambda *job: ["sbatch", "--wait", *sbatch_options(*job)],
    "squeue each second": lambda *job: ["sh", "-ec", SQUEUE_LOOP, "sh", *sbatch_options(*job)],
}


def output(*argv: str | Path) -> str:
    return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True).stdout


def delay(way: Way, length: float) -> float:
    """Seconds from the job's last command to the exit of the process that waits for it."""
    stamp = Path("stamps", uuid.uuid4().hex).absolute()
    output(*way(f"sleep {length}; date +%s.%N > {stamp}", None))
    return time.time() - float(stamp.read_text())


def compare_delays(rounds: int) -> None:
    # Every way asks at fixed times, so jobs of one length would favour one of them.
    lengths = random.Random(0)
    with ThreadPoolExecutor(len(WAYS)) as pool:
        samples = [list(pool.map(delay, WAYS.values(), [lengths.uniform(5, 25)] * len(WAYS))) for _ in range(rounds)]
    own = statistics.median(sample[0] for sample in samples)
    for label, delays in zip(WAYS, zip(*samples, strict=True), strict=True):
        median = statistics.median(delays)
        print(f"{label:18}  notices after {median:5.2f} s, at most {max(delays):5.2f} s  ratio {median / own:.1f}")


def requests_in_a_minute(way: Way, jobs: int, array: str | None) -> int:
    waiters = []
    for _ in range(jobs):
        started = Path("stamps", uuid.uuid4().hex).absolute()
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        waiters.append(subprocess.Popen(way(f"touch {started}; sleep 3600", array), **quiet))
        while not started.exists() and waiters[-1].poll() is None:
            time.sleep(0.1)
    time.sleep(SETTLING_S)
    output("sdiag", "--reset")
    time.sleep(60)
    counts = re.findall(r"REQUEST_(?!STATS)\w+ +\( *\d+\) count:(\d+)", output("sdiag"))
    if any(waiter.poll() is not None for waiter in waiters):
        sys.exit(f"A wait ended before its job: {waiters[0].args}")
    output("scancel", "--partition=main")
    for waiter in waiters:
        waiter.wait()
    return sum(map(int, counts))


def compare_requests() -> None:
    for case, jobs, array in (("1 job", 1, None), ("20 jobs", 20, None), ("an array of 500", 1, "1-500%2")):
        for label, way in WAYS.items():
            print(f"{label:18}  {case:15}  {requests_in_a_minute(way, jobs, array):4} requests a minute")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--only", choices=("delay", "requests"))
    arguments = parser.parse_args()
    with cluster("slurm"):
        Path("stamps").mkdir()
        Path("stamps").chmod(0o777)  # jobyard's jobs are the cluster's user's.
        if arguments.only != "requests":
            compare_delays(arguments.rounds)
        if arguments.only != "delay":
            compare_requests()


if __name__ == "__main__":
    main()
