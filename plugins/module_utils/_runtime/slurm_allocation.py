"""Seating a gang in a Slurm allocation: the batch script leads, and srun starts the followers."""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .._backends.host import listen
from .._backends.slurm.batch import Batch
from .._backends.slurm.commands import Commands, Silence
from .._job import processes
from .._job.job_dir import starting_folder
from .._job.slurm_block import script_of
from .._job.store import Run
from .._supervisor import tree
from .._supervisor.follower import Follower
from .._supervisor.keeper import Keeper
from .._supervisor.seat import Script, Seat
from . import sentinel

# What --signal and scancel --signal can send to a batch script.
PASSED_ON = (
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGINT,
    signal.SIGHUP,
    signal.SIGQUIT,
    signal.SIGURG,
)
# Slurm signals a job's processes one after another, so a rank can be gone before our turn.
SIGNAL_LAG = 0.1
# These would describe the supervisors, and frameworks that find them take them for their own ranks.
_TASK_VARIABLES = ("SLURM_NTASKS", "SLURM_NPROCS", "SLURM_PROCID", "SLURM_LOCALID")


@contextlib.contextmanager
def gathered(run: Run, commands: Commands, batch: Batch, deadline: float | None) -> Iterator[Seat]:
    spec, me = run.intent["spec"], os.environ["SLURMD_NODENAME"]
    addresses = _addresses(run, commands) if os.environ["SLURM_JOB_NUM_NODES"] != "1" else {me: "127.0.0.1"}
    hosts = [me, *(host for host in addresses if host != me)]
    # In some releases srun does not inherit --cpus-per-task.
    if "cpus" in spec.get("resources", {}) and "SLURM_CPUS_PER_TASK" in os.environ:
        os.environ["SRUN_CPUS_PER_TASK"] = os.environ["SLURM_CPUS_PER_TASK"]
    seat = Seat(0, hosts, [addresses[host] for host in hosts], deadline=deadline, mirrors_log=batch.has_own_log)
    seat = seat._replace(node_mark=_node_mark(), signal_lag=SIGNAL_LAG)
    if run.whole.matrix and starting_folder(run.intent) == Path(run.intent["job_dir"]):
        os.environ["SLURM_SUBMIT_DIR"] = run.intent["job_dir"]  # Scripts go there, and it is all the points' parent.
    if script_of(spec) or len(hosts) == 1:
        script = Script(
            [str(run.whole.path / "script"), *spec.get("slurm", {}).get("args", [])], "error" in batch.options
        )
        yield seat._replace(script=script if script_of(spec) else None, on_warning=partial(_warn_steps, run, hosts))
        return
    run.add_gang_key(os.urandom(32).hex())
    with listen(seat.addresses[0]) as listener:
        described = json.dumps([run.task, hosts, seat.addresses, listener.getsockname()[1]])
        # Should srun fail, the leader would wait out the gang's deadline for nothing.
        watched = ["/bin/bash", "--norc", "-c", f'"$@" || kill -TERM {os.getpid()}', "bash"]  # dash drops functions.
        argv = [*watched, *_srun(run, hosts, "slurm-follow", str(run.whole.path), described)]
        followers = subprocess.Popen(argv, env=_step_environment(), stdin=subprocess.DEVNULL)
        for name in _TASK_VARIABLES:
            os.environ.pop(name, None)
        yield seat._replace(listener=listener)
    with contextlib.suppress(subprocess.TimeoutExpired):
        followers.wait(run.intent["site"]["timeouts"]["stop"] + 5)
    processes.end(tree.members, grace=2, patience=5)


def _addresses(run: Run, commands: Commands) -> dict[str, str]:
    """A node's name in Slurm need not be one that resolves."""
    deadline = time.monotonic() + run.intent["site"]["timeouts"]["arrive"]
    while True:
        try:
            shown = commands.ask("scontrol", "--oneliner", "show", "node", os.environ["SLURM_JOB_NODELIST"])
            return dict(re.findall(r"^NodeName=(\S+) .*?\bNodeAddr=(\S+)", shown, re.MULTILINE))
        except Silence:  # slurmctld may be in the middle of a restart.
            if run.is_cancelled() or time.monotonic() > deadline:
                raise
        time.sleep(1)


def _srun(run: Run, hosts: list[str], *arguments: str) -> list[str]:
    """Run the runtime once on each of the other nodes, with all that the job has there."""
    others = len(hosts) - 1
    placement = [f"--nodes={others}", f"--ntasks={others}", "--ntasks-per-node=1", f"--exclude={hosts[0]}"]
    share = ["--overlap", "--whole", "--mem=0", "--cpu-bind=none"]
    manner = ["--quiet", "--mpi=none", "--kill-on-bad-exit=0", "--wait=0", "--export=ALL"]
    return ["srun", *placement, *share, *manner, run.intent["python"], "-IS", run.intent["runtime"], *arguments]


def _step_environment() -> dict[str, str]:
    per_task = re.compile(r"SRUN_CPUS_PER_TASK|SLURM_((TRES|CPUS|GPUS)_PER_TASK|MEM_PER_|NTASKS_PER_|DISTRIBUTION)")
    return {name: value for name, value in os.environ.items() if not per_task.match(name)}


def _warn_steps(run: Run, hosts: list[str], name: str) -> None:
    """What the job starts with srun descends from Slurm's daemon, and srun would kill those who have no handler."""
    warn_here(name)
    if len(hosts) > 1:
        os.posix_spawnp("srun", _srun(run, hosts, "slurm-warn", name), _step_environment())


def _node_mark() -> str:
    return f"SLURMD_NODENAME={os.environ['SLURMD_NODENAME']}"


def warn_here(name: str) -> None:
    here = _node_mark().encode()
    marked = sorted(set(processes.marked(os.environ[processes.MARKER])) - set(tree.members()))
    tree.warn(name, [pid for pid in marked if here in processes.read_proc(pid, "environ").split(b"\0")])


def follow(run_path: str, described: str) -> None:
    task, hosts, addresses, port = json.loads(described)
    run = Run(Path(run_path)) if task is None else Run(Path(run_path)).one_task(task)
    me = os.environ["SLURMD_NODENAME"]
    for name in _TASK_VARIABLES:
        os.environ.pop(name, None)
    seat = Seat(hosts.index(me), hosts, addresses, leader_port=port, fills_job_dir=False, node_mark=_node_mark())
    with sentinel.posted():
        keeper = Keeper(run, me)
        for number in PASSED_ON[1:]:
            signal.signal(number, lambda *_: None)
        keeper.guard(lambda: Follower(run, seat, on_start=lambda: None).follow())
