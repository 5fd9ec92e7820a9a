"""Submit many jobs to real clusters while things are killed and frozen at random, and count breaches of the promise.

`make soak` runs it. The seed fixes what is tried on which job, but not the timing.
"""

import argparse
import multiprocessing
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from .share import Share, soak
from .story import SUBMITS_PER_JOB
from .tally import Breach, Fault, Tally, table, totals

# Each back end's part of the submits, and how many of its jobs are played at a time.
_BACKENDS = {"host": (46, 8), "slurm": (24, 12), "gridengine": (13, 8), "htcondor": (13, 8), "yarn": (4, 5)}


def parsed_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="soak", description=__doc__)
    parser.add_argument("--submits", type=int, default=10_000)
    parser.add_argument("--on", nargs="+", choices=_BACKENDS, default=list(_BACKENDS), help="the back ends")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=120, help="after this long, no further job is begun")
    parser.add_argument("--restarts", type=float, default=90, help="the seconds between a scheduler's restarts")
    parser.add_argument("--counts", type=Path, help="the file that takes the counts as they come")
    parser.add_argument("--show", action="store_true", help="only sum up that file, as after a soak that was cut off")
    options = parser.parse_args()
    if options.show and not options.counts:
        parser.error("--show needs --counts")
    return options


def shares_of(options: argparse.Namespace) -> list[Share]:
    deadline, whole = time.monotonic() + options.minutes * 60, sum(_BACKENDS[each][0] for each in options.on)
    shares = []
    for backend in options.on:
        part, at_once = _BACKENDS[backend]
        jobs = max(1, round(options.submits * part / whole / SUBMITS_PER_JOB))
        shares.append(Share(backend, jobs, at_once, options.restarts, options.seed, deadline))
    return shares


def main() -> None:
    options = parsed_options()
    if options.show:
        print(table(totals(options.counts)))
        return
    if not os.environ.get("JOBYARD_TESTS_ISOLATED"):
        sys.exit("The schedulers listen on all addresses, so run this as root, by make soak.")
    folder, began = Path(tempfile.mkdtemp(prefix="soak-")), time.monotonic()
    folder.chmod(0o755)  # For the clusters' user.
    file = options.counts or folder / "counts.jsonl"
    file.write_text("")
    print(f"The counts go to {file}.", flush=True)
    # A process each, since some clusters have a network of their own.
    workers = [
        multiprocessing.Process(target=soak, args=(share, folder / share.backend, Tally(file, share.backend)))
        for share in shares_of(options)
    ]
    for worker in workers:
        # A back end can keep a core busy, and on an overloaded machine a slow run cannot be told from a stuck one.
        while sum(each.is_alive() for each in workers) >= (os.cpu_count() or 1):
            time.sleep(1)
        worker.start()
    for worker in workers:
        worker.join()
    counts = totals(file)
    print(f"seed {options.seed}, {time.monotonic() - began:.0f} s on {os.cpu_count()} cores", table(counts), sep="\n")
    if any(worker.exitcode for worker in workers) or any(counts["all"][breach.value] for breach in Breach):
        sys.exit(f"The soak has failed. The stores, the witnesses and the clusters' logs are in {folder}.")
    shutil.rmtree(folder)
    if not any(counts["all"][fault.value] for fault in Fault):
        sys.exit("No fault fired, so this shows nothing. Make more submits.")


if __name__ == "__main__":
    main()
