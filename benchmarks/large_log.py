"""Read a log of 200 MB over a real sshd, beside `ssh cat` of the same file."""

import random
import subprocess
import time
from functools import partial
from pathlib import Path

from pairs import BIN, ON_CLUSTER, arguments, cluster, compare, cost_of, empty_playbook, job_file, jobyard

SIZE = 200_000_000


def write_log(path: Path, ranks: int, size: int) -> int:
    """Returns the number of lines. The ranks take turns on every line, which is the most work for a reader."""
    chance = random.Random(0)
    lines = [
        f"{step % ranks}| 2024-05-01 12:{step // 600 % 60:02}:{step // 10 % 60:02},{chance.randrange(1000):03} INFO "
        f"epoch {step // 1000} step {step} loss {chance.random():.4f} lr 0.000300 grad_norm {chance.random():.3f}\n"
        for step in range(10_000)
    ]
    block = "".join(lines).encode()
    with path.open("wb") as file:
        for _ in range(size // len(block)):
            file.write(block)
    return size // len(block) * len(lines)


def read_by(lines: int, *argv: str | Path) -> float:
    began = time.perf_counter()
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as reader:
        counted = subprocess.check_output(["wc", "--lines"], stdin=reader.stdout)
    assert (reader.returncode, int(counted)) == (0, lines), counted
    return time.perf_counter() - began


def read(pairs: int, ranks: int) -> None:
    job = job_file(target="node01", procs=ranks)
    jobyard("run", job)
    (log,) = Path.cwd().glob(f"cluster/homes/*/.jobyard/jobs/*/{Path(job).stem}/1/attempt-1/log")
    command = (BIN / "jobyard", "logs", job, *ON_CLUSTER)
    for size in (SIZE // 10, SIZE):
        lines = write_log(log, ranks, size)
        print(f"with {size / 1e6:.0f} MB, the controller's largest process takes {cost_of(*command).megabytes:.0f} MiB")
    cat = ("-q", "-F", "cluster/ssh_config", "127.0.0.2", "cat", log)
    by_cat = partial(read_by, lines, "ssh", *cat)
    cases = {
        f"200 MB of log from {ranks} rank(s)": partial(read_by, lines, *command),
        "floor: an empty playbook, then ssh cat": lambda: empty_playbook() + by_cat(),
    }
    compare(pairs, cases, {"ssh cat": by_cat})
    log.unlink()


if __name__ == "__main__":
    given = arguments(__doc__, 3, ["1", "8"])
    with cluster("ssh", HOSTS="1"):
        for ranks in given.only:
            read(given.pairs, int(ranks))
