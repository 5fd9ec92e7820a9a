"""Time the submit and the status of a sweep beside those of one job, on a real Slurm over ssh.

Run it under tests/clusters/isolated.
"""

import argparse
import shutil
import statistics
import subprocess
from pathlib import Path
from typing import Any

from pairs import BIN, ON_CLUSTER, Cost, cluster, cost_of, job_file


def jobyard(*arguments: str) -> Cost:
    return cost_of(BIN / "jobyard", *arguments, *ON_CLUSTER)


def sweep_file(points: int, **fields: Any) -> str:
    matrix = {"matrix": {"A": list(range(points // 100)), "B": list(range(100))}} if points > 1 else {}
    return job_file(target="slurm", **matrix, **fields)


def waiting(points: int) -> str:
    """The points stay pending: the cluster is this machine, and running them would take its cores from the submit."""
    return sweep_file(points, slurm={"begin": "now+1day"})


def show(case: str, pairs: list[tuple[Cost, Cost]]) -> None:
    own, one = (Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in zip(*pairs, strict=True))
    ratio = statistics.median(many.seconds / single.seconds for many, single in pairs)
    print(
        f"{case:34} {own.seconds:5.2f} s {own.megabytes:4.0f} MiB   "
        f"one job {one.seconds:5.2f} s {one.megabytes:4.0f} MiB   ratio {ratio:.2f}",
        flush=True,
    )


def submit(points: int) -> Cost:
    file = waiting(points)
    cost = jobyard("run", "-d", file)
    jobyard("cancel", file)
    return cost


def compare_status(case: str, many: str, one: str, pairs: int) -> None:
    show(case, [(jobyard("status", many), jobyard("status", one)) for _ in range(pairs)])


def folder_of(file: str) -> Path:
    (folder,) = Path("cluster/homes").glob(f"*/.jobyard/jobs/*/{Path(file).stem}/1")
    return folder


def compare(pairs: int, sizes: list[int]) -> None:
    finished, model = sweep_file(1), sweep_file(1, matrix={"A": [0]})
    for file in (finished, model):
        jobyard("run", file)
    show("submit of 1,000 points", [(submit(1000), submit(1)) for _ in range(pairs)])
    pending = waiting(1)
    jobyard("run", "-d", pending)
    for points in sizes:
        many = waiting(points)
        jobyard("run", "-d", many)
        compare_status(f"status of {points:,} pending points", many, pending, pairs)
        # Running them would take this machine an hour, so each gets a copy of the files of one that has run.
        source, destination = folder_of(model) / "task-0", folder_of(many)
        for index in range(points):
            shutil.copytree(source, destination / f"task-{index}")
        subprocess.run(["chown", "-R", f"--reference={destination}", destination], check=True)
        subprocess.run(["scancel", f"--name={Path(many).stem}"], check=True)
        jobyard("wait", many)
        compare_status(f"status of {points:,} finished points", many, finished, pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=11)
    parser.add_argument("--sizes", type=int, nargs="+", default=[2500, 5000, 10_000], help="multiples of 100")
    arguments = parser.parse_args()
    with cluster("slurm", EXTRA_CONF="MaxJobCount=100000"):
        compare(arguments.pairs, arguments.sizes)


if __name__ == "__main__":
    main()
