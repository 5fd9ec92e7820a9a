"""What an edit in a large workdir costs, and what a finished sweep leaves, on a real Slurm over ssh."""

import hashlib
import os
import random
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pairs import arguments, cluster, compare, job_file, jobyard

STORE = Path("cluster/homes/slurm/.jobyard")
# The cluster is this machine, and a job that ran would take its cores from the next trial.
WAITING = {"target": "slurm", "slurm": {"begin": "now+1day"}}


def make_project(folder: Path, large_files: int) -> None:
    """2,000 files in 20 folders: texts of 5 kB, and some of 10 MB that cannot be compressed."""
    source = random.Random(folder.name)  # Or one case would find its files stored by the other.
    for number in range(2000):
        path = folder / f"folder{number % 20}" / f"file{number}"
        path.parent.mkdir(parents=True, exist_ok=True)
        if number < 2000 - large_files:
            path.write_text("".join(f"{source.getrandbits(196):049x}\n" for _ in range(100)))
        else:
            path.write_bytes(source.randbytes(10**7))


def insert_line(path: Path) -> None:
    path.write_bytes(os.urandom(8).hex().encode() + b"\n" + path.read_bytes())


def run_to_the_end(file: str) -> None:
    """A Slurm job shares its files after it has given its result."""
    jobyard("run", file)
    while subprocess.check_output(["squeue", "--noheader", f"--name={Path(file).stem}"]):
        time.sleep(0.2)


def used(*options: str) -> int:
    return int(subprocess.check_output(["du", "--summarize", *options, STORE]).split()[0])


def sent_over_ssh() -> int:
    """By the kernel's count for the connection that Ansible keeps open."""
    shown = subprocess.check_output(["ss", "--tcp", "--info", "--processes", "--oneline"], text=True).splitlines()
    (line,) = [line for line in shown if '(("ssh"' in line]
    return int(line.partition("bytes_acked:")[2].split()[0])


def hashing(folder: Path) -> float:
    def digests(part: str) -> list[bytes]:
        return [hashlib.sha256(path.read_bytes()).digest() for path in (folder / part).iterdir()]

    began = time.perf_counter()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(digests, os.listdir(folder)))
    return time.perf_counter() - began


def edit(pairs: int) -> None:
    make_project(Path("large"), large_files=19)
    file = job_file(target="slurm", workdir="large")
    run_to_the_end(file)
    for what, path in (("5 kB", Path("large/folder0/file0")), ("10 MB", Path("large/folder19/file1999"))):
        costs = []
        for _ in range(3):
            insert_line(path)
            before = sent_over_ssh(), used("--block-size=1")
            run_to_the_end(file)
            costs.append((sent_over_ssh() - before[0], used("--block-size=1") - before[1]))
        sent, stored = (statistics.median(each) / 10**6 for each in zip(*costs, strict=True))
        print(f"a line in a file of {what}, in 200 MB: {sent:.2f} MB sent, {stored:.2f} MB more on the target")

    def edited() -> float:
        insert_line(Path("large/folder0/file0"))
        return unchanged()

    def unchanged() -> float:
        return jobyard("run", "-d", job_file(**WAITING, workdir="large"))

    def bare() -> float:
        return jobyard("run", "-d", job_file(**WAITING))

    cases = {"a one-line edit in 200 MB": edited, "no edit": unchanged}
    floor = {"floor: no workdir, then hashing the files": lambda: bare() + hashing(Path("large"))}
    compare(pairs, cases | floor, {"no workdir": bare})


def sweep(pairs: int) -> None:
    make_project(Path("small"), large_files=0)
    run_to_the_end(job_file(target="slurm"))
    before = used("--inodes")
    run_to_the_end(job_file(target="slurm", workdir="small", matrix={"N": list(range(100))}, parallel=4))
    print(f"100 finished points of 2,000 files in 20 folders: {used('--inodes') - before:,} inodes")


if __name__ == "__main__":
    cases = {case.__name__: case for case in (edit, sweep)}
    given = arguments(__doc__, 9, list(cases))
    with cluster("slurm"):
        for name in given.only:
            cases[name](given.pairs)
