"""Seating an attempt in a Slurm allocation.

A script, and the ranks of one node, stay in the batch step, where srun works. On several nodes all ranks run in one
step over the whole allocation, and the batch step only leads.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path

from ...._job.batch_script import script_of
from ...._job.gang import procs_of
from ...._job.typed import TypedDict
from ...._machine import network, processes
from ...._store import files
from ...._store.job_dir import starting_folder
from ...._store.store import Attempt, Run, run_at
from ...._supervisor import sentinel, tree
from ...._supervisor.follower import Follower
from ...._supervisor.keeper import Keeper
from ...._supervisor.membership import Membership, Script
from ...batch.commands import Silence
from .. import guests
from ..batch import Batch
from . import cgroup, srun_guards, steps, this_job
from .scheduler import SlurmScheduler

# The followers of a large gang would otherwise keep the file server busy.
_FOLLOWERS_WATCH_INTERVAL = 2


class _GangNote(TypedDict):
    """What the followers need to know of the batch step."""

    addresses: dict[str, str | None]  # By node, in order. None where Slurm does not tell.
    leader: str
    port: int
    listens_on: str
    job_name: str  # srun puts the step's name in its place.
    task_options: dict[str, str]


class OomNote(TypedDict):
    host: str


class Allocation:
    def __init__(self, run: Run, attempt: Attempt, job: this_job.ThisJob) -> None:
        self._run = run
        self._attempt = attempt
        self._job = job
        self._spec = run.intent["spec"]
        self._batch = Batch(run)
        self._is_gang = job.node_count > 1 and not script_of(self._spec)
        self._step: subprocess.Popen[bytes] | None = None
        self._listener: socket.socket | None = None

    def membership(self) -> Membership:
        """Start what the attempt needs beside the batch step. Raises Silence if Slurm does not name the nodes."""
        self._set_variables()
        known = self._addresses()
        scheduler = SlurmScheduler(self._run, self._job, _guards(self._attempt))
        hosts = list(known)
        membership = Membership(
            0, hosts, [known[host] or host for host in hosts], scheduler=scheduler, shares_store=True
        )
        membership = membership._replace(mirrors_log=self._batch.has_own_log)
        if script_of(self._spec):
            argv = [str(self._run.whole.path / "script"), *self._spec.get("slurm", {}).get("args", [])]
            hosts = [self._job.node, *(host for host in hosts if host != self._job.node)]
            return membership._replace(hosts=hosts, script=Script(argv, "error" in self._batch.options))
        srun_guards.write_guards(_guards(self._attempt), self._is_gang, procs_of(self._spec))
        if self._is_gang:
            return self._start_gang(membership, known)
        if self._gets_step_signals():
            self._step = steps.start_listener(self._run)
            return membership._replace(step_pipe=self._step.stdout.fileno() if self._step.stdout else None)
        return membership

    def has_lost_its_gang(self) -> bool:
        return bool(self._is_gang and self._step and self._step.poll())

    def has_had_users_steps(self) -> bool:
        return self._is_gang or steps.has_had_more_than((1 if self._step else 0) + guests.count(self._attempt))

    def vacate(self) -> None:
        if self._listener:
            self._listener.close()
        if self._step:
            if self._step.stdin:
                self._step.stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._step.wait(self._run.intent["site"]["timeouts"]["stop"] + 5)
            processes.end(tree.members, grace=2, timeout=5)

    def _set_variables(self) -> None:
        os.environ[processes.MARKER] = f"{self._run.intent['key']}-{self._job.id}"
        # After --export=NONE, only the inventory's PATH may lead to Slurm.
        srun = shutil.which("srun", path=self._job.commands.environment.get("PATH"))
        if srun and not shutil.which("srun"):
            os.environ["PATH"] += os.pathsep + os.path.dirname(srun)
        # In some releases srun does not inherit --cpus-per-task.
        if "cpus" in self._spec.get("resources", {}) and "SLURM_CPUS_PER_TASK" in os.environ and not self._is_gang:
            os.environ["SRUN_CPUS_PER_TASK"] = os.environ["SLURM_CPUS_PER_TASK"]
        # Scripts go to this folder, and it is all the points' parent.
        if self._run.whole.matrix and starting_folder(self._run.intent) == Path(self._run.intent["job_dir"]):
            os.environ["SLURM_SUBMIT_DIR"] = self._run.intent["job_dir"]

    def _gets_step_signals(self) -> bool:
        has_grace_time = any(
            os.environ.get(name) in names for name, names in self._run.intent["with_grace_time"].items()
        )
        return has_grace_time or self._job.signal_for_steps() is not None

    def _addresses(self) -> dict[str, str | None]:
        """A node's name in Slurm need not be one that resolves, but with PrivateData=nodes it is all that we get."""
        if self._job.node_count == 1:
            return {self._job.node: "127.0.0.1"}
        nodes, commands = os.environ["SLURM_JOB_NODELIST"], self._job.commands
        deadline = time.monotonic() + self._run.intent["site"]["timeouts"]["arrive"]
        while True:
            try:
                hosts = commands.ask("scontrol", "show", "hostnames", nodes).split()
                shown = self._show_nodes(nodes)
                break
            except Silence:  # slurmctld may be in the middle of a restart.
                if self._run.is_cancelled() or time.monotonic() > deadline:
                    raise
            time.sleep(1)
        addresses = dict(re.findall(r"^NodeName=(\S+) .*?\bNodeAddr=(\S+)", shown, re.MULTILINE))
        return {host: addresses.get(host) for host in hosts}

    def _show_nodes(self, nodes: str) -> str:
        answer = self._job.commands.run(["scontrol", "--all", "--oneliner", "show", "node", nodes])
        if answer.exit_code != 0 and not re.search("denied|not found", answer.stderr + answer.stdout):
            raise Silence(f"Slurm does not answer ({answer.words.splitlines()[-1]})")
        return answer.stdout

    def _start_gang(self, membership: Membership, known: dict[str, str | None]) -> Membership:
        me = self._job.node
        self._listener = network.listen(known[me] or me, membership.addresses)
        listens_on, port = self._listener.getsockname()[:2]
        gang: _GangNote = {
            "addresses": known,
            "leader": me,
            "port": port,
            "listens_on": listens_on,
            "job_name": os.environ["SLURM_JOB_NAME"],
            "task_options": steps.task_options(os.environ),
        }
        self._attempt.publish("gang", gang)
        # Once one supervisor has gone, the others need no longer than this.
        options = ["--whole", f"--wait={self._run.intent['site']['timeouts']['stop'] + 10}"]
        arguments = ["slurm-follow", str(self._run.path), str(self._attempt.number)]
        self._step = steps.start(
            self._run, len(known), options, arguments, self._asking_for_all_gpus(), stdin=subprocess.DEVNULL
        )
        return membership._replace(listener=self._listener, master=known[me] or me, master_host=me)

    def _asking_for_all_gpus(self) -> dict[str, str]:
        is_counted = {"SLURM_GPUS", "SLURM_GPUS_PER_TASK", "SLURM_NTASKS_PER_GPU"} & os.environ.keys()
        if not is_counted and "gpu" not in os.environ.get("SLURM_TRES_PER_TASK", ""):
            return {}
        return steps.asking_for_all_gpus(self._batch.options)


def _guards(attempt: Attempt) -> Path:
    return attempt.path / "guards"


def follow(run_path: str, attempt_number: str) -> None:
    run = run_at(run_path)
    attempt = run.attempt(int(attempt_number))
    gang = attempt.read("gang", _GangNote)
    if gang is None:
        raise files.UnreadableRecord(f"{attempt.path} has no gang.json")
    for name in steps.task_options(os.environ):
        del os.environ[name]
    os.environ.update(gang["task_options"], SLURM_JOB_NAME=gang["job_name"])
    job = this_job.ThisJob(run)
    with sentinel.posted(this_job.mark()):
        keeper = Keeper(run, job.node)
        scheduler = SlurmScheduler(run, job, _guards(attempt))
        membership = _followers_membership(gang, job.node)._replace(
            scheduler=scheduler, keeper_pipe=keeper.pass_signals_on()
        )

        def watch() -> None:
            # Slurm may have given up on this node, and the leader may be out of reach.
            if {"fence.json", "interruption.json"}.intersection(files.names_in(attempt.path)):
                keeper.terminate()

        keeper.guard(
            lambda: Follower(run, membership, on_start=lambda: None).follow(),
            watch,
            scheduler,
            _FOLLOWERS_WATCH_INTERVAL,
        )
        note_oom_kills(attempt, job.node)


def note_oom_kills(attempt: Attempt, node: str) -> None:
    if cgroup.oom_kills_in_step():
        attempt.publish("oom", OomNote(host=node))


def _followers_membership(gang: _GangNote, node: str) -> Membership:
    leader = gang["leader"]
    known = {**gang["addresses"], leader: gang["addresses"][leader] or os.environ["SLURM_LAUNCH_NODE_IPADDR"]}
    hosts, addresses = list(known), [address or host for host, address in known.items()]
    membership = Membership(hosts.index(node), hosts, addresses, leader_port=gang["port"], shares_store=True)
    return membership._replace(master=known[leader], master_host=leader, leader_listens_on=gang["listens_on"])
