"""What the soak does to one job: submits that race and are killed, with cancels and killed supervisors in between."""

import contextlib
import multiprocessing
import random
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple

from ansible_collections.jobyard.core.plugins.module_utils._job.errors import JobError
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from support.crashes import FORK
from support.promise import IGNORES_TERM, NOTE_SUPERVISOR, kill_at_once, supervisor_of
from support.target import Target
from support.user import User
from support.witness import Witness

FIGURES = (
    "submits as a whole command over ssh",
    "submits as a direct call of the target's code",
    "submits that raced another",
    "kills of a command",
    "kills of a command's process on the target",
    "kills of a direct call",
    "of those kills, between a run's intent and its receipt",
    "kills of a supervisor's outer process",
    "kills of a supervisor's inner process",
    "kills of both",
    "kills that found nothing left to kill",
    "cancels",
)
# The store's layout is the only place where a job can learn the number of its run.
RUN_NUMBER = '$(basename "${JOB_HOSTFILE%/*}")'
TIMEOUT_S = 180


class Site(NamedTuple):
    kind: str
    target: Target
    user: User
    hosts: list[str]


def soon(condition: Callable[[], Any], seconds: float, pause: float = 0.002) -> Any:
    deadline = time.monotonic() + seconds
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(pause)
    return value


class Story:
    def __init__(self, site: Site, seed: int, number: int, command_share: float) -> None:
        self.site = site
        self.name = f"{site.kind}-{number}"
        self.witness = Witness(site.target.path / "witnesses" / self.name)
        self.figures: Counter[str] = Counter()
        self.breaches: list[str] = []
        self.agains = 0
        self._command_share = command_share
        self._dice = dice = random.Random(f"{seed}/{number}")
        self.nodes, self.retries = dice.choice([1, 1, 2]), dice.choice([0, 1])
        self._if_active = dice.choice(["attach", "queue", "replace"])
        self._seconds = dice.choice([0.2, 1, 3])
        self._before = f"{dice.choice([':', IGNORES_TERM])}; {NOTE_SUPERVISOR}"

    @property
    def target(self) -> Target:
        self.site.target.name = self.name
        return self.site.target

    def job(self, version: int = 0) -> dict[str, Any]:
        """The versions differ in their fingerprints."""
        run = self.witness.job(f"sleep {self._seconds} # {version}", label=RUN_NUMBER, before=self._before)
        fields = {"run": run, "nodes": self.nodes, "retry": {"lost": self.retries}, "if_active": self._if_active}
        return {**fields, "env": {"MARKS": str(self.site.user.marks)}}

    def play(self, submits: int) -> None:
        dice, unfinished = self._dice, []
        for _ in range(submits):
            job, again = self.job(version=int(dice.random() < 0.2)), dice.random() < 0.3
            self.agains += again
            self.figures["submits that raced another"] += any(map(_is_alive, unfinished))
            submit = self._command if dice.random() < self._command_share else self._call
            unfinished.append(submit(job, again, dice.choice([None, None, "anywhere", "intent"]), dice.random()))
            if dice.random() < 0.6:
                while unfinished:
                    self._finish(unfinished.pop())
            sequel, rank, share = dice.random(), dice.randrange(self.nodes), dice.random()
            which = dice.choice(["outer", "inner", "both"])
            if sequel < 0.25:
                self._kill_supervisor(rank, which)
            elif sequel < 0.4:
                time.sleep(share)
                self.figures["cancels"] += 1
                unfinished.append(_in_a_fork(self.target, self.target.cancel))
            elif sequel < 0.6:
                time.sleep(share * (self._seconds + 2))
        for process in unfinished:
            self._finish(process)

    def _call(self, job: dict[str, Any], again: bool, aim: str | None, share: float) -> BaseProcess:
        """A kill aims anywhere in the submit's usual time, or at the moments after it has published its intent."""
        self.figures["submits as a direct call of the target's code"] += 1
        known = self._last_number()
        process = _in_a_fork(self.target, partial(self.target.submit, again=again, **job))
        if aim:
            if aim == "intent":
                soon(lambda: self._last_number() > known or not process.is_alive(), TIMEOUT_S)
            time.sleep(share * (0.1 if aim == "anywhere" else 0.02))
            process.kill()
            process.join()
            self._count_kill("a direct call", process.exitcode == -signal.SIGKILL, known)
        return process

    def _command(self, job: dict[str, Any], again: bool, aim: str | None, share: float) -> subprocess.Popen[str]:
        self.figures["submits as a whole command over ssh"] += 1
        user, known = self.site.user, self._last_number()
        where = "everywhere" if self.nodes == len(self.site.hosts) else "n1"
        file = user.job(f"{self.name}-{self.figures.total()}.yml", name=self.name, target=where, **job)
        process = user.start("jobyard", "run", file, "--detach", *["--again"] * again)
        if aim == "anywhere":
            soon(lambda: process.poll() is not None, share * 5, pause=0.02)
            if process.poll() is None:
                # Not ssh's master, which the other commands share, and which has left the tree.
                user.kill(process)
            self._count_kill("a command", process.returncode == -signal.SIGKILL, known)
        elif aim == "intent":
            soon(lambda: self._last_number() > known or process.poll() is not None, TIMEOUT_S)
            time.sleep(share * 0.02)
            submitter = self.target.stored(known + 1).intent["submitter"] if self._last_number() > known else None
            # A rival's direct call may have won, and is a child of this process.
            is_found = submitter and processes.is_alive(submitter) and submitter["pid"] not in _own_children()
            processes.send([submitter["pid"]] if is_found else [], signal.SIGKILL)
            self._count_kill("a command's process on the target", is_found, known)
        return process

    def _last_number(self) -> int:
        return max((run.number for run in self.target.stored().job.runs()), default=0)

    def _count_kill(self, victim: str, has_fired: bool, known: int) -> None:
        self.figures[f"kills of {victim}" if has_fired else "kills that found nothing left to kill"] += 1
        run = self.target.stored(known + 1)
        if has_fired and run.has("intent") and not run.has("receipt"):
            is_dead = soon(lambda: not processes.is_alive(run.intent["submitter"]), 0.1)
            self.figures["of those kills, between a run's intent and its receipt"] += is_dead and not run.has("receipt")

    def _kill_supervisor(self, rank: int, which: str) -> None:
        def living() -> list[int]:
            is_running = str(rank) in self.witness.alive() and (self.witness.path / f"supervisor-{rank}").exists()
            pids = supervisor_of(self.witness, rank, which) if is_running else []
            return pids if all(b".pyz\0" in processes.read_proc(pid, "cmdline") for pid in pids) else []

        try:
            kill_at_once(soon(living, 4, pause=0.05))
        except AssertionError:
            self.figures["kills that found nothing left to kill"] += 1
        else:
            self.figures["kills of both" if which == "both" else f"kills of a supervisor's {which} process"] += 1

    def _finish(self, process: BaseProcess | subprocess.Popen[str]) -> None:
        if not soon(lambda: not _is_alive(process), TIMEOUT_S, pause=0.02):
            self.breaches.append(f"a submit or a cancel took more than {TIMEOUT_S} s")
            process.kill()
        elif isinstance(process, subprocess.Popen):
            said = "".join(process.communicate())
            if "Traceback" in said:
                self.breaches.append(f"a command crashed:\n{said}")
            elif process.returncode >= 0:
                self.figures[f"commands that exited with {process.returncode}"] += 1
        elif process.exitcode not in (0, -signal.SIGKILL):
            self.breaches.append("a direct call crashed, with the traceback above")


def _is_alive(process: BaseProcess | subprocess.Popen[str]) -> bool:
    return process.poll() is None if isinstance(process, subprocess.Popen) else process.is_alive()


def _own_children() -> list[int | None]:
    return [child.pid for child in multiprocessing.active_children()]


def _in_a_fork(target: Target, call: Callable[[], object]) -> BaseProcess:
    def act() -> None:
        target.become_user()
        with contextlib.suppress(JobError):  # A conflict, say, is an answer.
            call()

    process = FORK.Process(target=act)
    process.start()
    return process
