"""One node's share of an attempt: its setup and its ranks. It obeys the leader, and reports to it."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from .._environments.descriptor import Container
from .._environments.registry import container_of, environments_of
from .._job.errors import JobError
from .._job.gang import procs_of
from .._job.metrics import field_of
from .._job.typed import known
from .._job.types import Cause
from .._machine import processes
from .._programs import variables
from .._programs.registry import program_of
from .._programs.shell import command_line
from .._store import files, sharing
from .._store.job_dir import fill, starting_folder
from .._store.logs import Masker
from .._store.store import Run
from . import rank_note, tree
from .checkpoint_copy import CheckpointFolder
from .children import Children, Program
from .contained import ContainedChildren
from .loop import Loop
from .machines import this_machine
from .membership import Membership
from .messages import Order, Ports, Report, Signal
from .meter import Meter
from .metrics_watch import MetricsWatch
from .oom import OomWatch
from .output import Pipe
from .scheduler import Handlers
from .signals import ProgramSignals

# A writer that has not finished by itself gets its TERM this long before the KILL.
_WRITERS_NOTICE = 2
# Once the job's own processes have been killed, a container's runtime has this long to clear up.
_RUNTIMES_GRACE = 20


class Node:
    def __init__(self, loop: Loop, run: Run, membership: Membership, report: Callable[[Report], None]) -> None:
        self._loop = loop
        self._run = run
        self._spec = run.intent["spec"]
        self._membership = membership
        self._ranks = membership.ranks(procs_of(self._spec))
        self._report = report
        self._secrets = run.secrets()
        self._container_kind = container_of(self._spec)
        children = ContainedChildren if self._container_kind else Children
        self._children = children(loop, list(self._secrets.values()), self._log, self._before_exec)
        self._reserved: list[socket.socket] = []
        self._done_file = ""
        self._attempt_number = 0
        self._meter: Meter | None = None
        self._metrics: MetricsWatch | None = None
        self._oom = OomWatch(loop, lambda: self._meter.largest_pid if self._meter else None)
        self._is_stopping = False
        self._has_ended_by_itself = False
        self.has_stopped = False
        self._grace = run.intent["site"]["timeouts"]["stop"]
        self.signals = ProgramSignals(
            membership,
            self._grace,
            self._children.members,
            lambda: self._children.pids if self._meter else (),
            partial(report, {"type": "signalled"}),
        )
        self._handlers: Handlers | None = None
        self._setup_state: command_line.State | None = None
        self._outside: dict[bytes, bytes] | None = None  # The host's environment, once the job's is a container's.
        self._checkpoints: CheckpointFolder | None = None
        self._notices: list[str] = []
        self._problem = None if membership.shares_store and membership.node else self._fill_job_dir()
        loop.on_signal(signal.SIGCHLD, self._reap)

    def _fill_job_dir(self) -> str | None:
        # This can take minutes, so it comes before the gang's heartbeats begin.
        try:
            self._notices = fill(self._run)
        except (OSError, JobError) as error:
            return f"the workdir could not be unpacked: {error}"
        return None

    def reserve_port(self) -> int:
        """Hold a free port until the ranks start. Nothing listens on it meanwhile."""
        self._reserved.append(socket.socket())
        self._reserved[-1].bind(("", 0))
        return int(self._reserved[-1].getsockname()[1])

    def reserve_rank_ports(self) -> list[int]:
        return [self.reserve_port() for _ in self._ranks[self._membership.node] if "framework" in self._spec]

    def greeting(self) -> Ports:
        """What a leader elsewhere needs to know of this node."""
        ports: Ports = {"rank_ports": self.reserve_rank_ports()}
        if self._membership.node == 0:
            ports["master_port"] = self.reserve_port()
        return ports

    def obey(self, order: Order) -> None:
        if order["type"] == "note_signal":
            self.signals.note_sent_to_all(order["number"])
        if self._is_stopping:
            return
        with self._reporting_breakage():
            self._carry_out(order)

    @contextlib.contextmanager
    def _reporting_breakage(self) -> Iterator[None]:
        try:
            yield
        except (OSError, JobError) as error:
            self._report({"type": "broken", "problem": str(error).rstrip(".")})

    def _carry_out(self, order: Order) -> None:
        if order["type"] == "prepare":
            if self._run.intent.get("is_unsettled"):  # The leader has resolved them after the predecessors' end.
                self._run.intent["pins"] = {name: str(order["pins"][name]) for name in self._run.intent["pins"]}
            # What comes by the channel is made a number, so that no text of a peer's can reach the job.
            self._prepare(
                rank_ports=[int(port) for port in order["rank_ports"]],
                seconds=None if order["seconds"] is None else int(order["seconds"]),
                attempt_number=int(order["attempt"]),
                memory_mb=int(order["memory"]),
                master_port=int(order["master_port"]),
            )
        elif order["type"] == "read_piece" and self._checkpoints:
            self._report(self._checkpoints.read(order))
        elif order["type"] == "write_piece" and self._checkpoints:
            self._report(self._checkpoints.write(order))
        elif order["type"] == "go":
            self._go()
        elif order["type"] == "find_handlers":
            self._handlers = self.signals.find_handlers(int(order["number"]))
            self._report({"type": "handlers_found", "number_found": self._handlers.number_found})
        elif order["type"] == "warn" and self._handlers:
            self._handlers.send()
        elif order["type"] == "signal":
            self._loop.after(self._membership.scheduler.process_lag, self._pass_on, order)
        elif order["type"] == "stop":
            self.stop()

    def _pass_on(self, order: Signal) -> None:
        if not self._is_stopping:
            self.signals.pass_on(int(order["number"]), order["way"])

    def set_paused(self, paused: bool) -> None:
        """Stop reading output while the leader cannot take it. The ranks then wait, and nothing is lost."""
        self._children.set_paused(paused)

    def _prepare(
        self, rank_ports: list[int], seconds: int | None, attempt_number: int, memory_mb: int, master_port: int
    ) -> None:
        if self._problem:
            self._report({"type": "broken", "problem": self._problem})
            return
        if self._run.intent["snapshot"] and self._membership.shares_store and self._membership.node:
            sharing.refresh(Path(self._run.intent["job_dir"]).resolve())
        if attempt_number == 1:
            for notice in self._notices:
                self._log(f"setup{self._membership.node}", True, os.fsencode(f"jobyard: {notice}\n"))
        addresses = self._membership.addresses if len(self._membership.addresses) > 1 else ["127.0.0.1"]
        self._layout = variables.Layout(addresses, self._ranks, master_port, rank_ports)
        hostfile = self._run.host_file(attempt_number)
        with files.draft_beside(hostfile) as draft:
            draft.write_text("".join(f"{address}\n" for address in addresses))
            draft.replace(hostfile)
        self._attempt_number = attempt_number
        self._done_file = str(self._run.done_file(attempt_number))
        gpus = self._membership.gpus
        given = {
            **({} if self._membership.script else variables.of_node(self._layout, self._membership.node)),
            "JOB_ATTEMPT": str(attempt_number),
            **({"JOB_MEMORY_MB": str(memory_mb)} if memory_mb else {}),
            "JOB_HOSTFILE": str(hostfile),
            "JOB_DONE_FILE": self._done_file,
            **(gpus.variables() if gpus else {}),
        }
        of_job = {**variables.of_job(self._run.intent, self._secrets), **given}
        self._environment = variables.environment(of_job)
        # The leader knows best: the limit may have been changed.
        self._environment.pop(b"JOB_TIME_SEC", None)
        of_job.pop("JOB_TIME_SEC", None)
        if seconds is not None:
            of_job["JOB_TIME_SEC"] = str(seconds)
            self._environment[b"JOB_TIME_SEC"] = b"%d" % seconds
        site = self._run.intent["site"]
        if self._container_kind:
            container = self._container_kind.container(self._run, attempt_number)
            # The job's own variables are meant for the inside, and its PATH or HOME would break the runtime.
            names = {name: of_job[name] for name in ("JOB_NAME", "JOB_DIR")}
            self._environment = variables.environment({**site["env"], **given, **names})
            self._set_up([site.get("setup"), container.preparation], partial(self._enter, container, of_job))
        else:
            narrowing = site.get("setup") and gpus and gpus.after_site_setup()
            self._set_up([site.get("setup"), narrowing or None, *self._own_setups()], self._prepare_program)

    def _own_setups(self) -> list[str | None]:
        activations = [each.activation(self._run) for each in environments_of(self._spec)]
        return [*activations, program_of(self._spec).setup(self._run), self._spec.get("setup")]

    def _enter(self, container: Container, of_job: dict[str, str]) -> None:
        if not isinstance(self._children, ContainedChildren):
            raise AssertionError("only a job with an image enters a container")
        if self._is_stopping:
            return
        self._outside, self._environment = self._environment, container.variables(self._environment, of_job)
        self._setup_state = known(self._setup_state)._replace(folder=starting_folder(self._run.intent))
        with self._reporting_breakage():
            self._children.enter(container, self._outside, self._setup_state)
            self._set_up(self._own_setups(), self._prepare_program)

    def _set_up(self, setups: list[str | None], then: Callable[[], None]) -> None:
        scripts = [script for script in setups if script]
        if not scripts:
            then()
            return
        # The exports come back through a pipe, since secrets are among them.
        exports = bytearray()
        pipe = Pipe(self._loop, exports.extend)

        def on_exit(exit_code: int) -> None:
            pipe.drain()
            if exit_code:
                self._report({"type": "setup_failed", "exit_code": exit_code})
            elif not exports:
                self._report({"type": "broken", "problem": "setup replaced its shell, so its exports were lost"})
            else:
                self._environment, self._setup_state = command_line.reported(bytes(exports))
                then()

        argv = command_line.setup(scripts, pipe.write_end)
        setup = self._program(argv, self._environment)._replace(pass_fds=(pipe.write_end,))
        self._children.start(f"setup{self._membership.node}", setup, on_exit)
        os.close(pipe.write_end)

    def _prepare_program(self) -> None:
        def on_exit(exit_code: int) -> None:
            if exit_code:
                cause = self._cause() or {"message": f"the program's preparation exited with {exit_code}"}
                self._report({"type": "broken", "problem": cause["message"]})
            else:
                self._report_ready()

        objection = self._membership.gpus and self._membership.gpus.objection(self._environment)
        if objection:
            self._report({"type": "broken", "problem": objection})
            return
        argv = program_of(self._spec).preparation(self._run)
        if argv and not self._is_stopping:
            self._children.start(f"setup{self._membership.node}", self._program(argv, self._environment), on_exit)
        else:
            on_exit(0)

    def _report_ready(self) -> None:
        found = program_of(self._spec).checkpoints(self._run, self._attempt_number)
        if found:
            self._checkpoints = CheckpointFolder(Path(found["folder"]), self._membership.node)
        if not self._membership.node and (field := field_of(self._spec)):
            self._metrics = MetricsWatch(self._loop, self._run.intent, field, self._secrets.values(), self._report)
        with contextlib.suppress(OSError, JobError):  # The job does not depend on it.
            self._leave_rank_note()
        self._report({"type": "ready", "machine": this_machine(), "checkpoints": found})

    def _leave_rank_note(self) -> None:
        node, layout = self._membership.node, self._layout
        if not self._ranks[node]:  # It takes part only for the checkpoints that it may have.
            return
        environment = self._environment if self._membership.script else self._of_rank(self._ranks[node].start)
        environment = rank_note.without_ports(environment, self._environment, [layout.master_port, *layout.rank_ports])
        program = self._program([], environment)
        is_complete = self._outside is None or any(self._own_setups())
        state = rank_note.state_of(program.folder, program.state)
        note = rank_note.RankNote(program.environment, state, self._outside or {}, is_complete)
        rank_note.leave(self._run, self._attempt_number, node, note)

    def _go(self) -> None:
        for reserved in self._reserved:
            reserved.close()
        self.signals.forget_term()
        self._meter = Meter(self._loop, self._outside or self._environment, self._membership.scheduler.marks)
        script = self._membership.script
        if script:
            program = self._program(script.argv, self._environment)
            program = program._replace(keeps_stdin=True, has_own_stderr=script.has_own_stderr)
            self._children.start("script", program, partial(self._rank_ended, 0))
        else:
            self._start_ranks()
        self._children.when_started(self._meter.watch)

    def _start_ranks(self) -> None:
        argv = program_of(self._spec).rank_command(self._run, self._attempt_number)
        expected = self._membership.scheduler.signal_for_all()
        if expected and isinstance(self._spec.get("run"), str):
            argv = command_line.outliving(argv, expected)
        for rank in self._ranks[self._membership.node]:
            self._children.start(str(rank), self._program(argv, self._of_rank(rank)), partial(self._rank_ended, rank))
        self._report({"type": "started", "pids": self._children.pids})

    def _of_rank(self, rank: int) -> dict[bytes, bytes]:
        schedulers = self._membership.scheduler.rank_variables(self._layout, self._membership.node, rank)
        base = variables.environment(schedulers, self._environment)
        return variables.of_rank(base, self._spec, self._layout, self._membership.node, rank)

    def _program(self, argv: list[str], environment: dict[bytes, bytes]) -> Program:
        if self._outside is None:  # No launcher can be called in a container.
            environment = self._membership.scheduler.adapted(environment)
        return Program(argv, environment, self._working_folder(), self._setup_state)

    def _working_folder(self) -> Path:
        # SINGA and DML have paths that are relative to the starting folder.
        if self._setup_state and ("run" in self._spec or self._membership.script):
            return self._setup_state.folder
        return starting_folder(self._run.intent)

    def _before_exec(self) -> None:
        tree.signal_when_parent_dies(signal.SIGKILL)
        if self._meter:
            self._meter.start_clock()
        if self._setup_state:
            self._setup_state.apply_limits()

    def _log(self, source: str, is_stderr: bool, data: bytes) -> None:
        self._report({"type": "log", "source": source, "is_stderr": is_stderr, "data": data.decode("latin-1")})

    def _cause(self) -> Cause | None:
        cause = files.read(self._run.cause_file(self._attempt_number), Cause)
        if cause:
            shown = Masker(self._secrets.values()).feed(variables.as_bytes(cause["message"]), last=True)
            cause["message"] = shown.decode(errors="replace")
        return cause

    def _rank_ended(self, rank: int, exit_code: int) -> None:
        if self._meter:
            self._meter.rank_ended()
        self._report(
            {
                "type": "exited",
                "rank": rank,
                "exit_code": exit_code,
                "cause": self._cause() if exit_code else None,
                "oom": exit_code == 128 + signal.SIGKILL and self._oom.explains_kill(),
                "done": os.path.exists(self._done_file),
            }
        )

    def _reap(self) -> None:
        for pid, exit_code, used in tree.reap():
            if self._meter:
                self._meter.reaped(pid, exit_code, used)
            self._children.reaped(pid, exit_code)
        if self._is_stopping and not self.has_stopped and tree.is_empty():
            self._stopped()

    def stop(self) -> None:
        if self._is_stopping:
            return
        self._is_stopping = True
        self._has_ended_by_itself = not self._children.pids
        self._children.stop()
        if self._checkpoints:
            self._checkpoints.discard_draft()
        self._reap()
        if not self.has_stopped:
            # If the scheduler's TERM has ended a rank, it is about to reach this process too.
            self._loop.after(self._membership.scheduler.process_lag, self._terminate)

    def _terminate(self) -> None:
        if not self.has_stopped:
            # What a rank that has ended wrote may still be on its way, as through `exec > >(gzip > log.gz)`.
            of_live_ranks = {*self._children.pids, *processes.descendants(self._children.pids)}
            writers = tree.pipe_readers([pid for pid in self._children.members() if pid not in of_live_ranks])
            self.signals.terminate(spared=writers)
            if writers:
                self._loop.after(max(self._grace / 2, self._grace - _WRITERS_NOTICE), self._cut_off_writers, writers)
            self._loop.after(self._grace, self._kill, time.monotonic() + self._grace + _RUNTIMES_GRACE)

    def _cut_off_writers(self, writers: set[int]) -> None:
        late = writers.intersection(tree.members())
        if late and not self.has_stopped:
            self._remark("a background process that reads a pipe was stopped unfinished; `wait` for it in the job")
            self._membership.scheduler.terminate([*late.union(processes.descendants(late))])

    def _remark(self, text: str) -> None:
        self._log("jobyard", False, variables.as_bytes(f"on {self._membership.hosts[self._membership.node]}, {text}\n"))

    def _kill(self, all_at: float) -> None:
        if not self.has_stopped:
            members = tree.members()
            processes.send(members if time.monotonic() > all_at else self._children.members(), signal.SIGKILL)
            self._loop.after(0.1, self._kill, all_at)
            if members and self._meter and self._meter.helpers.issuperset(members):
                self._stopped()  # On a sick GPU, nvidia-smi cannot be killed.
            elif members and self._has_ended_by_itself and not any(map(processes.may_signal, members)):
                self._remark(f"process {members[0]} was left running, since it belongs to another user")
                self._stopped()

    def _stopped(self) -> None:
        self.has_stopped = True
        self._children.close_outputs()
        reading = self._meter.finish() if self._meter else {}
        if self._metrics:
            self._metrics.finish()
        self._report({"type": "stopped", "reading": reading, "done": os.path.exists(self._done_file)})
