"""Running jobyard in turn with a baseline, on a test cluster."""

import argparse
import contextlib
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).parent.parent.resolve()
BIN = Path(sys.executable).parent
ON_CLUSTER = ("-i", "cluster/inventory.yml")
Trial = Callable[[], float]


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # Of the largest process on the controller.


def arguments(description: str | None, pairs: int, cases: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--pairs", type=int, default=pairs)
    parser.add_argument("--only", nargs="+", choices=cases, default=cases)
    return parser.parse_args()


@contextlib.contextmanager
def cluster(kind: str, **settings: str) -> Iterator[None]:
    """Work in a new folder, with a cluster under `cluster` and a controller that has no store."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Or the cluster would stay up.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ.update(HOME=folder, SLURM_CONF=f"{folder}/cluster/etc/slurm.conf")
        os.chmod(folder, 0o755)  # For Slurm's user.
        timed(ROOT / "tests/clusters/up", kind, "cluster", **settings)
        try:
            yield
        finally:
            timed(ROOT / "tests/clusters/down", "cluster")


def timed(*argv: str | Path, **variables: str) -> float:
    began = time.perf_counter()
    result = subprocess.run(argv, env=os.environ | variables, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stdout + result.stderr)
    return time.perf_counter() - began


def cost_of(*argv: str | Path) -> Cost:
    began = time.perf_counter()
    process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    assert process.stderr
    said = process.stderr.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(said)
    return Cost(time.perf_counter() - began, usage.ru_maxrss / 1024)


def jobyard(*words: str) -> float:
    return timed(BIN / "jobyard", *words, *ON_CLUSTER)


def ping(target: str, *words: str) -> float:
    Path("ping.yml").write_text(f"- {{hosts: {target}, gather_facts: false, tasks: [ansible.builtin.ping: ]}}\n")
    return timed(BIN / "ansible-playbook", "ping.yml", *ON_CLUSTER, *words, ANSIBLE_PIPELINING="true")


def empty_playbook() -> float:
    """What Ansible takes to start and to end, which every command has to pay."""
    Path("empty.yml").write_text("- {hosts: localhost, gather_facts: false, tasks: [ansible.builtin.meta: noop]}\n")
    return timed(BIN / "ansible-playbook", "empty.yml", *ON_CLUSTER)


def new_name() -> str:
    return f"job-{uuid.uuid4().hex[:12]}"


def job_file(**fields: Any) -> str:
    name = new_name()
    program = {} if "script" in fields.get("slurm", {}) else {"run": "true"}
    Path(f"{name}.yml").write_text(json.dumps({"name": name, **program, **fields}))
    return f"{name}.yml"


def compare(pairs: int, cases: dict[str, Trial], baselines: dict[str, Trial]) -> None:
    """Print each case beside each baseline. A first round, which opens connections, is left out."""
    trials = baselines | cases
    rounds = [{name: trial() for name, trial in trials.items()} for _ in range(pairs + 1)][1:]
    medians = {name: statistics.median(times[name] for times in rounds) for name in trials}
    for case in cases:
        for baseline in baselines:
            ratios = [times[case] / times[baseline] for times in rounds]
            print(
                f"{case:44} {medians[case]:8.4f} s   {baseline:24} {medians[baseline]:8.4f} s   "
                f"ratio {statistics.median(ratios):6.3f} ({min(ratios):.3f} to {max(ratios):.3f})",
                flush=True,
            )
