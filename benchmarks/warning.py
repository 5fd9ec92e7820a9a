"""Measure how far apart two Slurm nodes get the checkpoint warning, beside a signal from scancel.

Run it under tests/clusters/isolated.
"""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from gangs import all_of
from pairs import arguments, cluster, job_file, jobyard

PROGRAM = """\
import os, signal, sys, time
def note(name):
    with open(f"{sys.argv[1]}/{name}-{os.environ['SLURMD_NODENAME']}", "w") as file:
        file.write(str(time.time()))
signal.signal(signal.SIGUSR1, lambda *_: note("heard"))
note("up")
signal.pause()
open(os.environ.get("JOB_DONE_FILE", os.devnull), "w")
"""
WARNED = {"target": "slurm", "nodes": 2, "time": "10m", "checkpoint": {"before": "9m55s", "signal": "USR1"}}


def by_run(command: str, marks: Path) -> None:
    jobyard("run", job_file(**WARNED, run=command))


def by_script(command: str, marks: Path) -> None:
    Path("job.slurm").write_text(f"#!/bin/bash\nsrun {command}\n")
    jobyard("run", job_file(**WARNED, slurm={"script": "job.slurm"}))


def by_scancel(command: str, marks: Path) -> None:
    sbatch = ["sbatch", "--parsable", "--nodes=2", "--output=/dev/null", f"--wrap=srun {command}"]
    number = subprocess.check_output(sbatch, text=True).strip()
    all_of(2, marks, "up-*")
    subprocess.run(["scancel", "--signal=USR1", number], check=True)
    time.sleep(1)


def gap(way: Callable[[str, Path], None]) -> float:
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as name:
        marks = Path(name)
        marks.chmod(0o777)  # For Slurm's user.
        (marks / "program.py").write_text(PROGRAM)
        way(f"/usr/bin/python3 {marks}/program.py {marks}", marks)
        first, second = (float(path.read_text()) for path in all_of(2, marks, "heard-*"))
        return abs(first - second)


if __name__ == "__main__":
    ways = {"run": by_run, "script": by_script, "scancel": by_scancel}
    given = arguments(__doc__, 11, list(ways))
    with cluster("slurm"):
        rounds = [{name: gap(ways[name]) for name in given.only} for _ in range(given.pairs)]
    for name in given.only:
        gaps = [each[name] * 1000 for each in rounds]
        print(f"{name:8} median {statistics.median(gaps):5.1f} ms   longest {max(gaps):5.1f} ms")
