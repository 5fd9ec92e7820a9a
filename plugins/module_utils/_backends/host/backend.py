"""Plain machines: the supervisor starts at once, detached from the connection that started it."""

from __future__ import annotations

import contextlib
import os
import subprocess
import time
from functools import partial
from typing import TYPE_CHECKING

from ..._job import states
from ..._job.memory_sizes import Limits
from ..._job.types import Gang, Intent, IntentChanges, Receipt, Site, Spec, Status
from ..._machine import login, logind, network, processes
from ..._programs.registry import program_of
from ..._store import after, disk_reserve, files
from ..._store.record import record_of
from ..._store.store import Run
from ..base import Backend, Refused, Unavailable, folder_of_host

if TYPE_CHECKING:
    from ..._job.messages import GpusReply

_PLACE_TIMEOUT = 10


def receipt_of(pid: int, port: int, listens_on: str | None = None) -> Receipt:
    return {"native_id": str(pid), "process": processes.identity(pid), "port": port, "listens_on": listens_on}


def _marker(run: Run) -> str:
    # Several hosts of an inventory can be one machine.
    return f"{run.intent['key']}-{run.intent['gang']['node']}"


def _marker_of_supervisor(run: Run) -> str | None:
    """For a run whose intent is damaged."""
    receipt = (run.attempt(1).read("claim") or {}).get("receipt")
    if not receipt or not processes.is_alive(receipt["process"]):
        return None
    return processes.marker_of(receipt["process"]["pid"])


class Host(Backend):
    can_wait = True
    can_amend = True

    def target_folder(self, host: str) -> str:
        return folder_of_host("host", host)

    def memory_limits(self, run: Run) -> Limits:
        return Limits(processes.physical_memory() >> 20)

    def plan(self, run: Run) -> IntentChanges:
        _outlive_login(run)  # Before anything is published or replaced.
        gang = run.intent["gang"]
        changes = _gpu_plan(run.intent["spec"], self.site, gang["hosts"][gang["node"]])
        if "gpu_pool" in changes:
            changes["gpu_pool"]["is_queued"] = bool(after.awaited(run) or run.ahead())
        return changes

    def vet_member(self, spec: Spec, host: str) -> None:
        _gpu_plan(spec, self.site, host)

    def plan_member(self, intent: Intent) -> IntentChanges:
        if "gpu_pool" not in intent:
            return {}
        from .gpus.pool import pool_of_member

        return {"gpu_pool": pool_of_member(intent)}

    def gpus(self, runs: list[Run]) -> GpusReply | None:
        from .gpus import overview

        return overview.of_host(self.site, runs)

    def gpus_for_job(self, host: str, env: dict[str, str]) -> GpusReply:
        from .gpus import overview

        return overview.for_job(self.site, host, env)

    def request(self, run: Run) -> dict[str, object]:
        return program_of(run.intent["spec"]).preview(run)

    def submit(self, run: Run) -> Receipt:
        intent, gang = run.intent, run.intent["gang"]
        if gang["node"]:  # The leader has done so for its plan.
            _outlive_login(run)
        argv = [intent["python"], "-IS", intent["runtime"], "host", str(run.path)]
        with contextlib.ExitStack() as stack:
            port, listens_on, listeners = 0, None, []
            if gang["node"]:
                _check_leader_answers(gang)
            elif len(gang["hosts"]) > 1:
                # Listening here gives the followers their port without a wait for the supervisor to start.
                listener = stack.enter_context(network.listen(gang["addresses"][0], gang["addresses"]))
                (listens_on, port), listeners = listener.getsockname()[:2], [listener.fileno()]
            log = stack.enter_context(open(run.supervisor_log, "ab", opener=files.open_private))
            try:
                supervisor = subprocess.Popen(
                    [*argv, *map(str, listeners)],
                    cwd="/",
                    env={**login.variables(), processes.MARKER: _marker(run)},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=listeners,
                    start_new_session=True,
                    preexec_fn=login.before_exec(),  # noqa: PLW1509 (a call has one thread)
                )
            except OSError as error:
                raise Refused(
                    f"{intent['python']} cannot be started: {error.strerror}. Check jobyard_python."
                ) from None
        receipt = receipt_of(supervisor.pid, port, listens_on)
        if "gpu_pool" in intent and not intent["gpu_pool"]["is_queued"]:
            _await_place_in_line(run, supervisor)
        return receipt

    def find(self, run: Run) -> Receipt | None:
        return None  # A supervisor's claim is the only trace of it here.

    def poll(self, runs: list[Run]) -> list[Status | None]:
        return [self._poll(run) for run in runs]

    def _poll(self, run: Run) -> Status | None:
        receipt = run.read("receipt")
        if not receipt:  # The run has been removed meanwhile.
            return None
        process = receipt["process"]
        alive = processes.is_alive(process)
        claim = run.attempt(1).read("claim") or {}
        if not alive and "receipt" in claim:
            # Of supervisors started by racing submits, the one that counts is the one that made the claim.
            process = claim["receipt"]["process"]
            alive = processes.is_alive(process)
        if run.has("outcome"):
            return None
        host = run.intent["gang"]["hosts"][run.intent["gang"]["node"]]
        disk_is_full = f"the disk of its records on {host} is full" if disk_reserve.is_full(run.path) else None
        if alive:
            return {"state": record_of(run)["state"], "message": disk_is_full} if disk_is_full else None
        if alive is None:
            return {
                "state": "unknown",
                "message": f"it runs on {process['machine']}, whose processes are not seen here",
            }
        if not self._end_processes(run, run.intent["site"]["timeouts"]["stop"]):
            return {
                "state": "unknown",
                "message": "its supervisor has died, and some of its processes cannot be killed",
            }
        if process["boot_id"] != processes.identity(os.getpid())["boot_id"]:
            return states.failed("lost", f"{host} was restarted", failed_host=host)
        cause = f" ({disk_is_full})" if disk_is_full else run.last_words()
        return states.failed("lost", f"the supervisor on {host} died{cause}", failed_host=host)

    def cancel(self, run: Run, force: bool) -> None:
        if force:  # Otherwise the supervisor sees the marker by itself.
            self._end_processes(run, grace=0)

    def _end_processes(self, run: Run, grace: float) -> bool:
        try:
            marker: str | None = _marker(run)
        except files.UnreadableRecord:
            marker = _marker_of_supervisor(run)
        return not marker or processes.end(partial(processes.marked, marker), grace, timeout=5)


def _gpu_plan(spec: Spec, site: Site, host: str) -> IntentChanges:
    if not spec.get("resources", {}).get("gpus"):
        return {}
    from .gpus.pool import pool_for  # Every other job's supervisor would pay for the import.

    return {"gpu_pool": pool_for(spec, site, host)}


def _await_place_in_line(run: Run, supervisor: subprocess.Popen[bytes]) -> None:
    """Or the next submit's supervisor might overtake it. A supervisor says what it waits for once it is in line."""
    deadline = time.monotonic() + _PLACE_TIMEOUT
    while not run.has("waiting") and supervisor.poll() is None and time.monotonic() < deadline:
        time.sleep(0.01)


def _outlive_login(run: Run) -> None:
    gang = run.intent["gang"]
    refusal = logind.refusal(gang["hosts"][gang["node"]])
    if refusal:
        raise Refused(refusal)


def _check_leader_answers(gang: Gang) -> None:
    address, leader = gang["addresses"][0], gang["hosts"][0]
    try:
        network.connect(address, gang["leader_listens_on"], gang["leader_port"], timeout=10).close()
    except OSError as error:
        raise Unavailable(
            f"{gang['hosts'][gang['node']]} cannot reach {leader} at {address} port {gang['leader_port']}: {error}. "
            f"Set jobyard_address for {leader} to the address that the other hosts know it by, and check its firewall."
        ) from None
