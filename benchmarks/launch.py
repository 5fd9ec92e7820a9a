"""Time a detached launch beside a one-task ping playbook of the same hosts, over a real sshd."""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent


def timed(*argv: str | Path, **variables: str) -> float:
    began = time.perf_counter()
    subprocess.run(argv, env=os.environ | variables, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return time.perf_counter() - began


def compare(folder: Path, target: str, nodes: int, pairs: int) -> None:
    inventory = ("-i", folder / "cluster/inventory.yml")
    job, ping = folder / "job.yml", folder / "ping.yml"
    ping.write_text(f"- {{hosts: {target}, gather_facts: false, tasks: [ansible.builtin.ping: ]}}\n")
    launches = {
        "command": (BIN / "jobyard", "run", "-d", job),
        "playbook": (BIN / "ansible-playbook", ROOT / "run_job.yml", "-e", f"job_file={job} job_wait=false"),
    }
    names = itertools.count()
    for label, argv in launches.items():
        samples = []
        for _ in range(pairs + 1):
            job.write_text(f"{{name: {target}-{next(names)}, target: {target}, nodes: {nodes}, run: 'true'}}\n")
            baseline = timed(BIN / "ansible-playbook", ping, *inventory, ANSIBLE_PIPELINING="true")
            samples.append((timed(*argv, *inventory), baseline))
            timed(BIN / "jobyard", "wait", job, *inventory)
        samples = samples[1:]  # The first pair opens the ssh connections.
        launch, baseline = (statistics.median(column) for column in zip(*samples, strict=True))
        ratio = statistics.median(own / base for own, base in samples)
        print(
            f"{nodes:3} host(s), by {label:8}  {launch:6.2f} s  ping {baseline:6.2f} s  ratio {ratio:.2f}", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=11)
    pairs = parser.parse_args().pairs
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        timed(ROOT / "tests/clusters/up", "ssh", folder / "cluster", HOSTS="32")
        try:
            compare(folder, "node01", 1, pairs)
            compare(folder, "ssh", 32, pairs)
        finally:
            timed(ROOT / "tests/clusters/down", folder / "cluster")


if __name__ == "__main__":
    main()
