"""Submit many jobs while killing submitters and supervisors at random, then check the promise. A breach fails it.

`make soak` runs it, on a real sshd and a real Slurm. The seed fixes what is done to which job, but not the timing.
"""

import argparse
import contextlib
import json
import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from ansible_collections.jobyard.core.plugins.plugin_utils._transport.runtime import packed_sources
from soak_checks import Outcome, judge
from soak_story import FIGURES, Site, Story
from support.accounts import UsersTarget
from support.cluster import Cluster, started
from support.crashes import FORK
from support.slurm import Login, Slurm, give
from support.target import Target
from support.user import User, command_lines
from support.yarn import Yarn

SUBMITS_PER_JOB = 5
TIMEOUTS = {"stop": "1s", "silence": "12s", "arrive": "20s"}
# A killed command's process on the target goes on, and may yet submit.
STRAGGLERS_S = 5
LEAVING_S = 60


def target_on(kind: str, cluster: Cluster, folder: Path) -> Target:
    if kind == "ssh":
        return Target(folder)
    give(folder)
    return Login(folder, Slurm(cluster.path)) if kind == "slurm" else UsersTarget(folder, Yarn(cluster.path))


def site_on(kind: str, cluster: Cluster, folder: Path) -> Site:
    """Commands and direct calls meet in one store, so the inventory gives the hosts the names that Target uses."""
    (group,) = json.loads(cluster.inventory.read_text()).values()
    folder.mkdir()
    target = target_on(kind, cluster, folder)
    hosts = dict(zip(("n1", "n2"), group["hosts"].values(), strict=False))
    target.variables = {name: value for name, value in hosts["n1"].items() if name.startswith("jobyard_")}
    target.variables["jobyard_timeouts"] = TIMEOUTS
    hosts = {name: {**own, **target.variables, "jobyard_home": str(target.home(name))} for name, own in hosts.items()}
    (folder / "inventory.yml").write_text(json.dumps({"everywhere": {"hosts": hosts}}))
    return Site(kind, target, User(folder / "laptop", folder / "inventory.yml"), list(hosts))


@contextlib.contextmanager
def sites_in(folder: Path, kinds: list[str]) -> Iterator[list[Site]]:
    with contextlib.ExitStack() as stack:
        # Supervisors that a direct call starts on a host belong to no cluster.
        stack.callback(processes.end, partial(started_in, folder), grace=2, timeout=10)
        clusters = [stack.enter_context(started(kind, folder / f"{kind}-cluster", HOSTS="2")) for kind in kinds]
        os.umask(0)  # YARN's containers have an account of their own, and write in the witnesses' folders.
        yield [site_on(kind, cluster, folder / kind) for kind, cluster in zip(kinds, clusters, strict=True)]


def started_in(folder: Path) -> list[int]:
    """The supervisors and the jobs' shells, which have a store or a witness on their command line."""
    marks = b"/runtime/", b"/witness"
    lines = command_lines().items()
    return [int(pid) for pid, line in lines if bytes(folder) in line and any(mark in line for mark in marks)]


def survivors(folder: Path) -> list[str]:
    deadline = time.monotonic() + LEAVING_S
    while started_in(folder) and time.monotonic() < deadline:
        time.sleep(0.5)
    return [f"a process survives: {processes.read_proc(pid, 'cmdline')[:300]!r}" for pid in started_in(folder)]


def play(story: Story, deadline: float) -> Story | None:
    if time.monotonic() > deadline:
        return None
    story.play(SUBMITS_PER_JOB)
    return story


def soak(folder: Path, options: argparse.Namespace) -> tuple[Counter[str], list[str]]:
    packed_sources()  # Once, and not in each fork.
    with sites_in(folder, ["ssh", "slurm", *["yarn"] * options.yarn]) as sites:
        count = -(-options.submits // SUBMITS_PER_JOB)
        stories = [Story(sites[each % len(sites)], options.seed, each, options.commands) for each in range(count)]
        deadline = time.monotonic() + options.minutes * 60
        with ProcessPoolExecutor(options.workers, FORK) as pool:
            played = list(filter(None, pool.map(partial(play, deadline=deadline), stories)))
            time.sleep(STRAGGLERS_S)
            outcomes: list[Outcome] = list(pool.map(judge, played))
        breaches = [*(breach for outcome in outcomes for breach in outcome.breaches), *survivors(folder)]
    figures = sum((outcome.figures for outcome in outcomes), Counter())
    figures["jobs left out for lack of time"] = len(stories) - len(played)
    return figures, breaches


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--submits", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=15, help="after this long, no further job is begun")
    parser.add_argument("--commands", type=float, default=0.2, help="the share of submits that are whole commands")
    parser.add_argument("--workers", type=int, default=5, help="how many jobs are played at a time")
    parser.add_argument("--yarn", action="store_true", help="give a third of the jobs to a real Hadoop")
    options = parser.parse_args()
    if not os.environ.get("JOBYARD_TESTS_ISOLATED"):
        sys.exit("Slurm listens on all addresses, so run this as root, by make soak.")
    folder, began = Path(tempfile.mkdtemp(prefix="soak-")), time.monotonic()
    folder.chmod(0o755)  # For Slurm's user.
    figures, breaches = soak(folder, options)
    print(f"seed {options.seed}, {time.monotonic() - began:.0f} s on {os.cpu_count()} cores")
    for name in [*FIGURES, *sorted(figures.keys() - FIGURES)]:
        print(f"{figures[name]:6}  {name}")
    print(f"{len(breaches):6}  breaches of the promise", *breaches, sep="\n")
    if breaches:
        sys.exit(f"The stores, the witnesses and the clusters' logs are in {folder}.")
    shutil.rmtree(folder)
    if not any(count for name, count in figures.items() if name.startswith("kills")):
        sys.exit("No kill fired, so this shows nothing. Make more submits.")


if __name__ == "__main__":
    main()
