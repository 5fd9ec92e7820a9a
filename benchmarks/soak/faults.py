"""The faults. Each is counted only if it has found its victim alive."""

import contextlib
import json
import random
import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from pathlib import Path
from typing import TypeVar

from ansible_collections.jobyard.core.plugins.module_utils._job.types import Process
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from support.user import variables_of
from support.waiting import lines_of

from .jobs import Job
from .sites import Site
from .submitters import Answer, Command, Session
from .tally import Fault, Figure, Tally

_Value = TypeVar("_Value")
Submits = list[Future[Answer]]
_SHORT_FREEZE_S, _LONG_FREEZE_S = 2, 35  # jobyard gives a connection up after 24 s.


def soon(condition: Callable[[], _Value], seconds: float, pause: float) -> _Value:
    """The condition's first true value, or its last."""
    deadline = time.monotonic() + seconds
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(pause)
    return value


def _parent(pid: int) -> int:
    fields = processes.stat(pid)
    return int(fields[1]) if fields else 0


def _kill(pids: list[int]) -> bool:
    """None of them gets to see another die. False if all had gone."""
    living = [pid for pid in pids if processes.stat(pid)]
    processes.send(living, signal.SIGSTOP)
    processes.send(living, signal.SIGKILL)
    return bool(living)


def _living(known: list[Process]) -> list[int]:
    return [each["pid"] for each in known if processes.is_alive(each)]


def victims_in(session: Session, fault: Fault | None) -> list[Process]:
    """They are sought before the submit, since the search may take longer than that."""
    python = session.process
    if fault in (None, Fault.SUBMITTER, Fault.RUNTIME) or not python or python.poll() is not None:
        return []
    pids = ssh = session.ssh_pids()
    if fault is Fault.PYTHON:
        pids = [python.pid]
    elif fault is Fault.ANSIBLE:
        pids = [pid for pid in processes.descendants([python.pid]) if pid not in ssh]
    elif fault is Fault.SESSION:
        pids = [python.pid, *processes.descendants([python.pid]), *ssh]
    return [processes.identity(pid) for pid in pids]


def _process_in(file: Path, key: str) -> Process | None:
    """The process that a file of the store names, if it is alive."""
    with contextlib.suppress(FileNotFoundError):
        process = json.loads(file.read_text())[key]
        return process if processes.is_alive(process) else None
    return None


def _are_answered(submits: Submits) -> bool:
    return all(submit.done() for submit in submits)


class Faults:
    """Those of one job."""

    def __init__(self, site: Site, job: Job, tally: Tally, note: Callable[[str], None]) -> None:
        self._site, self._job, self._tally, self._note = site, job, tally, note

    def _fired(self, fault: Fault, detail: str = "") -> None:
        self._tally.count(fault)
        self._note(f"fault: {fault.value} {detail}")

    def kill_command(self, command: Command, delay: float) -> None:
        if not wait([command.answer], delay).done:
            self._site.user.kill(command.process)
            if command.process.returncode == -signal.SIGKILL:
                self._fired(Fault.COMMAND)

    def kill_session(self, fault: Fault, victims: list[Process], submit: Future[Answer], delay: float) -> None:
        """Kill a part of a session, in the middle of a submit."""
        if not wait([submit], delay).done and _kill(_living(victims)):
            self._fired(fault)

    def freeze(self, session: Session, ssh: list[Process], submit: Future[Answer], is_long: bool) -> None:
        pids, seconds = _living(ssh), _LONG_FREEZE_S if is_long else _SHORT_FREEZE_S
        if pids and not submit.done() and session.frozen_until < time.monotonic():
            session.frozen_until = time.monotonic() + seconds
            processes.send(pids, signal.SIGSTOP)
            threading.Timer(seconds, lambda: processes.send(_living(ssh), signal.SIGCONT)).start()
            self._fired(Fault.FREEZE, session.name)
            if is_long:
                self._fired(Fault.LONG_FREEZE)

    def intents(self) -> set[Path]:
        return {file for store in self._site.stores for file in store.glob(f"jobs/*/{self._job.name}/*/intent.json")}

    def kill_on_target(self, fault: Fault, known: set[Path], submits: Submits, delay: float) -> None:
        """Once a new run shows, kill the process that submits it, or the pipe's Python that has forked that."""
        soon(lambda: self.intents() - known or _are_answered(submits), 60, pause=0.01)
        for intent in sorted(self.intents() - known)[:1]:
            time.sleep(delay)
            submitter = _process_in(intent, "submitter")
            if not submitter:
                return
            victim = submitter["pid"] if fault is Fault.SUBMITTER else _parent(submitter["pid"])
            # An orphan's parent is not the pipe's Python.
            is_jobyard = processes.read_proc(victim, "cmdline") == processes.read_proc(submitter["pid"], "cmdline")
            if is_jobyard and _kill([victim]):
                self._fired(fault, f"in run {intent.parent.name}")
                if fault is Fault.SUBMITTER and not intent.with_name("receipt.json").exists():
                    self._fired(Fault.BEFORE_RECEIPT)

    def disturb_builders(self, submits: Submits, delay: float, kills: bool) -> None:
        def builders() -> list[Process]:
            claims = self._site.stores[0].glob("environments/builders/*/claim.json")
            with contextlib.suppress(FileNotFoundError):
                return [process for claim in claims if (process := _process_in(claim, "process"))]
            return []

        soon(lambda: len(builders()) > 1 or _are_answered(submits), 60, pause=0.02)
        if len(builders()) > 1:
            self._tally.count(Figure.BUILD_RACES)
            time.sleep(delay)
            if kills and _kill([builder["pid"] for builder in builders()[:1]]):
                self._fired(Fault.BUILDER)

    def kill_supervisor(self, rank: int, which: str, seconds: float) -> None:
        """Kill the `outer` or `inner` process above a running rank, or `both`, or on YARN the `master`."""
        pid = soon(lambda: self._running(rank), seconds, pause=0.05)
        if not pid:
            return
        inner = _parent(pid)
        outer = _parent(inner)
        victims = {"inner": [inner], "outer": [outer], "both": [outer, inner]}.get(which) or self._masters(outer)
        if all(b".pyz\0" in processes.read_proc(each, "cmdline") for each in victims) and _kill(victims):
            self._fired(Fault.MASTER if which == "master" else Fault.SUPERVISOR, f"{which}, of rank {rank}")

    def _running(self, rank: int) -> int | None:
        """The pid may have gone to a stranger since."""
        own = {f"JOB_NAME={self._job.name}".encode(), f"MARKS={self._site.user.marks}".encode()}
        pids = map(int, lines_of(self._job.witness.path / f"pid-{rank}"))
        return next((pid for pid in pids if own <= set(variables_of(pid))), None)

    def _masters(self, supervisor: int) -> list[int]:
        """A container starts in a folder of its own, inside its application's."""
        application = re.compile(r"application_[0-9_]+")
        own = application.findall(processes.link_of(supervisor, "cwd"))
        masters = [pid for pid in self._site.pids() if processes.read_proc(pid, "cmdline").endswith(b"\0yarn-master\0")]
        return [pid for pid in masters if own and application.findall(processes.link_of(pid, "cwd")) == own]


def restart_scheduler(site: Site, tally: Tally, dice: random.Random) -> None:
    try:
        with site.without_scheduler():
            time.sleep(dice.uniform(0, 3))
            site.has_scheduler.clear()
    except subprocess.CalledProcessError:  # On a loaded machine, it may take longer to start than its script waits.
        return
    finally:
        site.has_scheduler.set()
    tally.count(Fault.RESTART)
