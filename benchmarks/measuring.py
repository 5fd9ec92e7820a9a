"""How true jobyard's figures are and what watching costs, beside GNU time and hyperfine. A missed bound fails it."""

import argparse
import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jobyard import runner
from workloads import MIB, TRUE_MEBIBYTES

PYTHON = f"{sys.executable} -IS"
WORKLOADS = Path(__file__).absolute().with_name("workloads.py")
HOLD = PYTHON + """ -c 'import os, time; [os.fork() for _ in range({})]; held = b"x" * ({} << 20); time.sleep({})'"""
# Each is forks, which double the processes, and MiB in each process.
WATCHED = {"1 process, 10 MiB": (0, 0), "4 processes, 8 GiB": (2, 2048), "128 processes, 1.3 GiB": (7, 10)}
SETTLING_SECONDS = 2


def by_jobyard(command: str, field: str, runs: int) -> list[float]:
    job = runner.run({"name": "measured", "run": shlex.split(command), "benchmark": {"runs": runs}})
    assert job.ok, job.message
    return [sample[field] for sample in job.points[0]["samples"]]


def by_gnu_time(command: str, field: str, runs: int) -> list[float]:
    argv = ["/usr/bin/time", "--format", field, *shlex.split(command)]
    return [float(subprocess.run(argv, capture_output=True, check=True).stderr) for _ in range(runs)]


def by_hyperfine(command: str, runs: int) -> dict[str, Any]:
    argv = ["hyperfine", "--shell=none", f"--runs={runs}", "--export-json=hyperfine.json", command]
    subprocess.run(argv, capture_output=True, check=True)
    return json.loads(Path("hyperfine.json").read_text())["results"][0]


def span(values: list[float]) -> str:
    return "-".join(dict.fromkeys(f"{value:.0f}" for value in (min(values), max(values)))) if values else "not told"


def row(*cells: object) -> None:
    print(f"{cells[0]:24}", *(f"{cell:>20}" for cell in cells[1:]), flush=True)


def memory(runs: int) -> Iterator[bool]:
    row("peak memory, MiB", "truth", "jobyard", "GNU time", "hyperfine")
    for workload, truth in TRUE_MEBIBYTES.items():
        command = f"{PYTHON} {WORKLOADS} {workload.__name__}"
        own = [each / MIB for each in by_jobyard(command, "peak_memory_bytes", runs)]
        gnu = [kibibytes / 1024 for kibibytes in by_gnu_time(command, "%M", runs)]
        hyperfine = [each / MIB for each in by_hyperfine(command, runs).get("memory_usage_byte", [])]
        row(workload.__name__, truth, span(own), span(gnu), span(hyperfine))
        yield all(abs(peak - truth) <= max(0.15 * truth, 20) for peak in own)


def wall_time(runs: int) -> Iterator[bool]:
    row("excess time, ms", "jobyard's worst", "jobyard", "GNU time", "hyperfine")
    for truth in (0.01, 0.25, 2):
        command = f"sleep {truth}"
        own = by_jobyard(command, "wall_s", runs)
        worst = max(abs(each - truth) for each in own)
        medians = map(statistics.median, (own, by_gnu_time(command, "%e", runs), by_hyperfine(command, runs)["times"]))
        row(command, f"{1000 * worst:.1f}", *(f"{1000 * (median - truth):.1f}" for median in medians))
        yield worst <= 0.02


def cost_of(pids: list[int], seconds: float) -> tuple[float, float]:
    """The share of a core that processes use from now on, and their resident MB, with shared pages counted in each."""

    def cpu_seconds() -> float:
        threads = [path for pid in pids for path in Path(f"/proc/{pid}/task").iterdir()]
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9

    before = cpu_seconds()
    time.sleep(seconds)
    peaks = [re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0] for pid in pids]
    return (cpu_seconds() - before) / seconds, sum(map(int, peaks)) * 1024 / 1e6


def cost_of_tool(argv: list[str], seconds: float) -> tuple[float, float]:
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as tool:
        time.sleep(SETTLING_SECONDS)
        return cost_of([tool.pid], seconds)


def cost_of_jobyard(command: str, seconds: float) -> tuple[float, float]:
    note = Path("supervisor").absolute()
    note.unlink(missing_ok=True)
    # The program waits, so that all of its growth is watched.
    run = f"echo $PPID > {note}; while [ -e {note} ]; do sleep 0.1; done; exec {command}"
    job = runner.run({"name": "cost", "run": run}, wait=False, again=True)
    while not note.exists() or not note.read_text():
        time.sleep(0.1)
    pids = [int(job.native_id), int(note.read_text())]
    note.unlink()
    cost = cost_of(pids, seconds)
    assert job.wait().ok, job.message
    return cost


def watching(seconds: float) -> Iterator[bool]:
    row("cost of watching", "jobyard", "GNU time", "hyperfine")
    for name, shape in WATCHED.items():
        command = HOLD.format(*shape, seconds + 2 * SETTLING_SECONDS)
        tools = ["/usr/bin/time", *shlex.split(command)], ["hyperfine", "--shell=none", "--runs=1", command]
        costs = [cost_of_jobyard(command, seconds), *(cost_of_tool(argv, seconds) for argv in tools)]
        row(name, *(f"{share:.2%}, {megabytes:.0f} MB" for share, megabytes in costs))
        yield costs[0][0] <= 0.02 and costs[0][1] <= 40


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=30, help="how long each job is watched")
    parser.add_argument("--only", choices=["memory", "time", "cost"])
    options = parser.parse_args()
    if not os.geteuid():
        sys.exit("Run this as an ordinary user: root can read more of /proc than a job's supervisor may.")
    parts = {"memory": memory(options.runs), "time": wall_time(options.runs), "cost": watching(options.seconds)}
    # /tmp may be in memory, and one workload must write to a disk.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.chdir(folder)
        os.environ["JOBYARD_HOME"] = f"{folder}/store"
        missed = [name for name, part in parts.items() if options.only in (None, name) and not all(list(part))]
    sys.exit(f"Out of bounds: {', '.join(missed)}." if missed else 0)


if __name__ == "__main__":
    main()
