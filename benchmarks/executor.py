"""Time `jobyard.Executor` over ssh, beside submitit with its stock settings on Slurm's login node itself."""

import contextlib
import logging
import multiprocessing
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import submitit
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from jobyard import Executor
from pairs import ON_CLUSTER, arguments, cluster, compare, new_name

# The calls wait, since this machine would have to run them too.
LATER = {"begin": "now+1day"}
MAPPING_SCRIPT = f"""
import jobyard

with jobyard.Executor({ON_CLUSTER[1]!r}, target="slurm", slurm={LATER!r}) as pool:
    results = pool.map(lambda number: number * number, range(10_000))
    input()
"""
Pool = Any  # Either library's executor.
Work = Callable[[Pool], float]  # It returns the moment at which its clock stops.


def square(number: int) -> int:
    return number * number


def ours(**options: str) -> Executor:
    return Executor(ON_CLUSTER[1], target="slurm", slurm=options)


def theirs(**options: str) -> submitit.SlurmExecutor:
    executor = submitit.SlurmExecutor(f"submitit/{new_name()}")
    executor.update_parameters(additional_parameters=options)
    return executor


def queued() -> int:
    """Jobs that Slurm has and that are not held. An array counts with all its tasks."""
    count = 0
    for line in subprocess.check_output(["squeue", "--noheader", "--format=%K %r"], text=True).splitlines():
        tasks, reason = line.split(maxsplit=1)
        if "Held" not in reason:
            ranges = re.findall(r"(\d+)(?:-(\d+))?", tasks.partition("%")[0])
            count += sum(int(last or first) - int(first) + 1 for first, last in ranges) or 1
    return count


def until_queued(count: int) -> None:
    deadline = time.monotonic() + 120
    while (found := queued()) != count:
        assert time.monotonic() < deadline, f"Slurm has {found} jobs instead of {count}."
        time.sleep(0.02)


def empty_queue() -> None:
    jobs = subprocess.check_output(["squeue", "--noheader", "--format=%F"], text=True).split()
    if jobs:
        subprocess.run(["scancel", "--quiet", *set(jobs)], check=True)
    until_queued(0)


def one_submit(pool: Pool) -> float:
    pool.submit(square, 7)
    ended = time.perf_counter()
    until_queued(1)
    return ended


def one_result(pool: Pool) -> float:
    assert pool.submit(square, 7).result() == 49
    return time.perf_counter()


def by_sbatch(_: Pool) -> float:
    """The least that a call takes: Slurm starts a Python, which writes a file."""
    result = Path(tempfile.mkdtemp(), "result")
    script = f"{sys.executable} -c 'print(49)' > {result}"
    subprocess.run(["sbatch", "--quiet", "--output=/dev/null", f"--wrap={script}"], check=True)
    while not (result.exists() and result.read_text()):
        time.sleep(0.005)
    return time.perf_counter()


def mapped(count: int, pool: Pool) -> float:
    (pool.map if isinstance(pool, Executor) else pool.map_array)(square, range(count))
    until_queued(count)
    return time.perf_counter()


def kill(pid: int) -> None:
    """An executor that lived on would record each cancelled point, on the cores of the next trial."""
    processes.send([pid, *processes.descendants([pid])], signal.SIGKILL)


def trial(work: Work, make: Callable[[], Pool], is_open: bool = False) -> float:
    """In a process of its own. An executor that `is_open` has already sent a call, and cancelled it."""

    def pause() -> None:
        """Slurm starts jobs in passes. Without this, what came before would decide how long a job waits."""
        time.sleep(random.random() if work in (one_result, by_sbatch) else 0)

    def measure() -> None:
        pause()
        began, pool = time.perf_counter(), make()
        if is_open:
            first = pool.submit(square, 0)
            job = first.job
            first.cancel()
            job.wait()
            until_queued(0)
            pause()
            began = time.perf_counter()
        writer.send(work(pool) - began)
        signal.pause()

    reader, writer = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=measure, daemon=True)
    process.start()
    writer.close()
    try:
        return float(reader.recv())
    finally:
        assert process.pid
        kill(process.pid)
        process.join()
        empty_queue()


def beside_submitit(pairs: int, case: str, work: Work, **options: str) -> None:
    """submitit's executor has no start to speak of, so one baseline serves both cases."""
    own = partial(trial, work, partial(ours, **options))
    cases = {case: partial(own, is_open=True), "  with the executor's start": own}
    compare(pairs, cases, {"submitit": partial(trial, work, partial(theirs, **options))})


def submit(pairs: int) -> None:
    beside_submitit(pairs, "submit returns", one_submit, **LATER)


def call(pairs: int) -> None:
    beside_submitit(pairs, "one call, until its result", one_result)
    floor = {"floor: sbatch of a Python": partial(trial, by_sbatch, object)}
    compare(pairs, floor, {"submitit": partial(trial, one_result, theirs)})


def map_1000(pairs: int) -> None:
    beside_submitit(pairs, "map of 1,000, until Slurm has all", partial(mapped, 1000), **LATER)


def map_10000(pairs: int) -> None:
    many, few = (partial(trial, partial(mapped, count), partial(ours, **LATER), True) for count in (10_000, 1000))
    compare(pairs, {"map of 10,000, until Slurm has all": many}, {"map of 1,000": few})


def megabytes(pids: list[int], file: str, key: str) -> float:
    total = 0
    for pid in pids:
        with contextlib.suppress(OSError):  # It has ended.
            total += sum(map(int, re.findall(rf"^{key}:\s+(\d+) kB", Path(f"/proc/{pid}/{file}").read_text(), re.M)))
    return total * 1024 / 1e6


def memory(_: int) -> None:
    """A script of its own, with all that it starts, from its first line until it has polled for three seconds."""
    shared_once = summed_peaks = 0.0
    end = None
    with subprocess.Popen([sys.executable, "-c", MAPPING_SCRIPT], stdin=subprocess.PIPE) as script:
        while end is None or time.monotonic() < end:
            assert script.poll() is None
            pids = [script.pid, *processes.descendants([script.pid])]
            shared_once = max(shared_once, megabytes(pids, "smaps_rollup", "Pss"))
            summed_peaks = max(summed_peaks, megabytes(pids, "status", "VmHWM"))
            if end is None and queued() == 10_000:
                end = time.monotonic() + 3
            time.sleep(0.05)
        own = megabytes([script.pid], "status", "VmHWM")
        kill(script.pid)
    empty_queue()
    print(
        f"map of 10,000, the script and Ansible: {shared_once:.0f} MB as PSS, {summed_peaks:.0f} MB as the sum of "
        f"each process's peak RSS, of which the script has {own:.0f} MB"
    )


if __name__ == "__main__":
    logging.getLogger("submitit").setLevel(logging.ERROR)  # It warns that this cluster has no accounting.
    cases = {case.__name__: case for case in (submit, call, map_1000, map_10000, memory)}
    given = arguments(__doc__, 5, list(cases))
    with cluster("slurm", MIN_JOB_AGE="2", EXTRA_CONF="MaxJobCount=100000"):
        os.environ["TMPDIR"] = tempfile.tempdir = os.getcwd()  # A killed executor leaves its files.
        for name in given.only:
            cases[name](given.pairs)
