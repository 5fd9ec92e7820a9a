"""Time calls in a session over ssh, beside `ping` and beside libraries that run on Slurm's login node itself."""

import contextlib
import io
import itertools
import os
import subprocess
import time
from collections.abc import Callable
from functools import partial

import simple_slurm
import submitit
from jobyard import runner
from pairs import ON_CLUSTER, arguments, cluster, compare, new_name, ping

# Each has a command and a time limit of its own. They wait, since this machine would have to run them too.
JOBS = [(f"echo {number}", 10 + number, cpus) for number, cpus in zip(range(200), itertools.cycle([1, 2, 4, 8]))]
BEGIN = "now+1day"
IN_A_ROW = 10


def job_of(run: str, minutes: int, cpus: int) -> dict[str, object]:
    resources = {"time": f"{minutes}m", "resources": {"cpus": cpus}}
    return {"name": new_name(), "target": "slurm", "run": run, **resources, "slurm": {"begin": BEGIN}}


def by_simple_slurm(run: str, minutes: int, cpus: int) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        simple_slurm.Slurm(job_name=new_name(), time=minutes, cpus_per_task=cpus, begin=BEGIN).sbatch(run)


def by_sbatch(run: str, minutes: int, cpus: int) -> None:
    """With the three files that a submit has to put on the disk: its intent, its key and its receipt."""
    name = new_name()
    os.mkdir(name)
    for part in ("intent", "key", "receipt"):
        with open(f"{name}/{part}", "wb", buffering=0) as file:
            file.write(bytes(1000))
            os.fsync(file)
    options = [f"--job-name={name}", f"--time={minutes}", f"--cpus-per-task={cpus}", f"--begin={BEGIN}"]
    subprocess.run(["sbatch", "--quiet", *options, f"--wrap={run}"], check=True)


def by_slurms_commands(run: str, minutes: int, cpus: int) -> None:
    """A single submit also reads the cluster's settings, and asks whether the job can ever start."""
    subprocess.run(["scontrol", "show", "config"], check=True, capture_output=True)
    by_sbatch(run, minutes, cpus)
    subprocess.run(["squeue", "--noheader"], check=True, capture_output=True)
    subprocess.run(["sinfo", "--noheader"], check=True, capture_output=True)


def by_submitit(executor: submitit.SlurmExecutor, run: str, minutes: int, cpus: int) -> None:
    executor.update_parameters(
        job_name=new_name(), time=minutes, cpus_per_task=cpus, additional_parameters={"begin": BEGIN}
    )
    executor.submit(os.system, run)


def seconds_for(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def empty_queue(expected: int) -> None:
    queued = subprocess.check_output(["squeue", "--noheader", "--format=%i"], text=True).split()
    assert len(queued) == expected, len(queued)
    subprocess.run(["scancel", *queued], check=True)


def per_submit(submit_one: Callable[[str, int, int], object]) -> float:
    seconds = seconds_for(lambda: [submit_one(*job) for job in JOBS[:IN_A_ROW]])
    empty_queue(IN_A_ROW)
    return seconds / IN_A_ROW


def for_all(submit_all: Callable[[], object]) -> float:
    seconds = seconds_for(submit_all)
    empty_queue(len(JOBS))
    return seconds


def submit(yard: runner.Session, pairs: int) -> None:
    peers = {"submitit": partial(by_submitit, submitit.SlurmExecutor("submitit")), "simple-slurm": by_simple_slurm}
    case = partial(per_submit, lambda *job: yard.run(job_of(*job), wait=False))
    cases = {
        "submit in a session": case,
        "floor: four commands and three synced files": partial(per_submit, by_slurms_commands),
    }
    compare(pairs, cases, {name: partial(per_submit, peer) for name, peer in peers.items()})


def refresh(yard: runner.Session, pairs: int) -> None:
    job = yard.run(job_of(*JOBS[0]), wait=False)

    def per_refresh() -> float:
        return seconds_for(lambda: [job.refresh() for _ in range(IN_A_ROW)]) / IN_A_ROW

    compare(pairs, {"refresh() of a pending job": per_refresh}, {"ping": partial(ping, "slurm")})
    empty_queue(1)


def many(yard: runner.Session, pairs: int) -> None:
    case = partial(for_all, lambda: yard.run_all([job_of(*job) for job in JOBS], wait=False))
    peer = partial(for_all, lambda: [by_simple_slurm(*job) for job in JOBS])
    floor = partial(for_all, lambda: [by_sbatch(*job) for job in JOBS])
    compare(
        min(pairs, 5),
        {"200 different jobs in a session": case, "floor: sbatch and three synced files": floor},
        {"simple-slurm": peer},
    )


if __name__ == "__main__":
    cases = {case.__name__: case for case in (refresh, submit, many)}
    given = arguments(__doc__, 9, list(cases))
    with cluster("slurm", MIN_JOB_AGE="2"), runner.connect(ON_CLUSTER[1]) as yard:
        for name in given.only:
            cases[name](yard, given.pairs)
