"""How busy a sweep keeps the GPUs of two ssh hosts, beside xargs keeping as many slots busy on this machine.

nvidia-smi is a stand-in, and a point only sleeps. Run it under tests/clusters/isolated.
"""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
from pathlib import Path

from pairs import ROOT, cluster, job_file, jobyard

sys.path.insert(0, str(ROOT / "tests"))
from support.gpus import Gpus

HOSTS = ("node01", "node02")
GPUS = 8
POINT = 'began=$EPOCHREALTIME; sleep 5; echo "$GPU_HOST/$CUDA_VISIBLE_DEVICES $began $EPOCHREALTIME" >> "$TIMES"'


def show(case: str, times: Path) -> float:
    """Returns the share of the GPUs' time, from the first point's start to the last one's end, that points took."""
    rows = sorted((gpu, float(began), float(ended)) for gpu, began, ended in map(str.split, times.open()))
    times.unlink()
    span = max(ended for _, _, ended in rows) - min(began for _, began, _ in rows)
    busy = sum(ended - began for _, began, ended in rows) / (span * GPUS * len(HOSTS))
    gaps = [after[1] - before[2] for before, after in itertools.pairwise(rows) if before[0] == after[0]]
    print(
        f"{case:8} {len(rows)} points in {span:5.1f} s   busy {busy:.1%}   "
        f"between a GPU's points {statistics.median(gaps):.3f} s, at most {max(gaps):.3f} s",
        flush=True,
    )
    return busy


def compare(points: int, pairs: int) -> None:
    hosts = {host: {"jobyard_env": Gpus(Path("gpus", host).resolve(), GPUS).variables} for host in HOSTS}
    Path("gpus.yml").write_text(json.dumps({"gpu": {"hosts": hosts}}))
    times = Path("times").resolve()
    xargs = ["xargs", f"--max-procs={GPUS * len(HOSTS)}", "--process-slot-var=CUDA_VISIBLE_DEVICES", "--max-args=1"]
    shares = []
    for _ in range(pairs):
        fields = {"resources": {"gpus": 1}, "matrix": {"N": list(range(points))}, "env": {"TIMES": str(times)}}
        jobyard("run", job_file(target="gpu", run=POINT, **fields), "-i", "gpus.yml")
        own = show("jobyard", times)
        subprocess.run(["env", f"TIMES={times}", *xargs, "bash", "-c", POINT], input=b"x\n" * points, check=True)
        shares.append((own, show("xargs", times)))
    ratio = statistics.median(own / baseline for own, baseline in shares)
    print(f"median: busy {statistics.median(own for own, _ in shares):.1%}   ratio to xargs {ratio:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=64)
    parser.add_argument("--pairs", type=int, default=5)
    arguments = parser.parse_args()
    with cluster("ssh", HOSTS=str(len(HOSTS))):
        compare(arguments.points, arguments.pairs)


if __name__ == "__main__":
    main()
