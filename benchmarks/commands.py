"""Time single commands on a real Slurm over ssh, beside Ansible's own floor and beside submitit."""

import os
from functools import partial
from pathlib import Path

from jobyard import runner
from pairs import (
    BIN,
    ON_CLUSTER,
    ROOT,
    arguments,
    cluster,
    compare,
    empty_playbook,
    job_file,
    jobyard,
    new_name,
    ping,
    timed,
)

# The cluster is this machine, and a job that ran would take its cores from the next trial.
WAITING = {"target": "slurm", "slurm": {"begin": "now+1day"}}
SUBMITIT = """\
import submitit
executor = submitit.SlurmExecutor("submitit")
executor.update_parameters(additional_parameters={"begin": "now+1day"})
executor.submit(print)
"""


def by_command(*words: str, **fields: str) -> float:
    return jobyard("run", "-d", job_file(**WAITING, **fields), *words)


def by_playbook(*words: str) -> float:
    variables = f"job_file={job_file(**WAITING)} job_wait=false"
    return timed(BIN / "ansible-playbook", ROOT / "run_job.yml", "-e", variables, *ON_CLUSTER, *words)


def first_by_command() -> float:
    return by_command("-e", f"jobyard_home={new_name()}")


def by_submitit() -> float:
    return timed(BIN / "python", "-c", SUBMITIT)


def submit(pairs: int) -> None:
    cases = {"submit by command": by_command, "submit by playbook": by_playbook}
    more = {"first submit to a host, by command": first_by_command, "floor: an empty playbook": empty_playbook}
    compare(pairs, cases | more, {"ping": partial(ping, "slurm"), "submitit": by_submitit})
    Path("others.ini").write_text("[others]\nother[001:500]\n")
    crowded = {f"{name}, 500 other hosts": partial(case, "-i", "others.ini") for name, case in cases.items()}
    compare(pairs, crowded, {"ping": partial(ping, "slurm", "-i", "others.ini")})


def read(pairs: int) -> None:
    """The store is its own, so that the list has 200 jobs whatever has gone before."""
    jobs = [{"name": new_name(), "run": "true", **WAITING} for _ in range(200)]
    runner.run_all(jobs, inventory=ON_CLUSTER[1], wait=False, extra_vars={"jobyard_home": "listed"})
    Path("listed.ini").write_text("slurm jobyard_home=listed\n")
    cases = {
        "status -t slurm": ("status", jobs[0]["name"], "-t", "slurm"),
        "status, sought on all targets": ("status", jobs[0]["name"]),
        "list of 200": ("list",),
    }
    trials = {name: partial(jobyard, *words, "-i", "listed.ini") for name, words in cases.items()}
    compare(pairs, trials, {"ping": partial(ping, "slurm")})


def workdir(pairs: int) -> None:
    Path("project").mkdir()
    for number in range(500):
        Path(f"project/{number}").write_bytes(os.urandom(100_000))
    by_command(workdir="project")
    snapshots = Path("cluster/homes/slurm/.jobyard/snapshots")

    def traces() -> list[int]:
        """An upload is stored under a draft's name first, which changes the folder."""
        return [snapshots.stat().st_mtime_ns, *(path.stat().st_ino for path in snapshots.iterdir())]

    before = traces()
    compare(
        pairs, {"unchanged workdir, 50 MB in 500 files": partial(by_command, workdir="project")}, {"none": by_command}
    )
    print("uploaded again:", traces() != before)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (submit, read, workdir)}
    given = arguments(__doc__, 9, list(cases))
    with cluster("slurm"):
        for name in given.only:
            cases[name](given.pairs)
