"""Supervisors that die or fall silent, and records of processes that are long gone."""

import os
import signal
import subprocess
import uuid

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from ansible_collections.jobyard.core.plugins.module_utils._store import files
from support.target import ADDRESSES
from support.waiting import eventually
from support.witness import STUBBORN

pytest_plugins = ["support.target"]

LOST_HOSTS = pytest.mark.parametrize(("nodes", "host"), [(1, "n1"), (2, "n1"), (2, "n2")])


def start_stubborn(target, witness, nodes, **fields):
    """The first attempt stays, ignores TERM, and has a daemon that does the same."""
    first = '[ "$JOB_ATTEMPT" != 1 ] || '
    run = witness.job(f"{first}exec sleep 600", before=f'trap "" TERM; {first}{STUBBORN}')
    target.submit(nodes=nodes, run=run, **fields)
    witness.await_starts(nodes)


def kill_both(target, host):
    both = target.supervisor(host)
    processes.send(both, signal.SIGSTOP)  # Or one would notice the death of the other.
    processes.send(both, signal.SIGKILL)


@pytest.mark.parametrize("victim", ["outer", "inner"])
@LOST_HOSTS
def test_when_one_supervisor_process_is_killed_the_other_stops_the_job(target, witness, nodes, host, victim):
    start_stubborn(target, witness, nodes, secrets=["TOKEN"], secret_values={"TOKEN": "hunter2"})
    os.kill(target.supervisor(host)[victim == "inner"], signal.SIGKILL)
    eventually(lambda: not target.processes())  # Nobody has asked for a record yet.
    assert list(target.path.rglob("secrets.json")) == []
    record = target.record()
    assert (record["state"], record["reason"], record["failed_host"]) == ("failed", "lost", host)
    witness.check(starts=nodes, ends=0)


@LOST_HOSTS
def test_when_both_are_killed_the_next_look_at_that_host_clears_up(target, witness, nodes, host):
    start_stubborn(target, witness, nodes)
    kill_both(target, host)
    for member in list(ADDRESSES)[:nodes]:
        record = target.wait(host=member)
        assert (record["state"], record["reason"], record["failed_host"]) == ("failed", "lost", host)
    witness.check(starts=nodes, ends=0)


@pytest.mark.parametrize("host", ["n1", "n2"])
def test_a_run_that_is_submitted_at_once_meets_nothing_of_the_killed_one(target, witness, host):
    start_stubborn(target, witness, 2)
    kill_both(target, host)
    assert target.run(nodes=2, if_active="queue", run=witness.job())["state"] == "succeeded"
    assert target.record(1)["reason"] == "lost"
    witness.check(starts=4, ends=2)


@LOST_HOSTS
def test_a_lost_attempt_is_retried_once_nothing_of_it_is_left(target, witness, nodes, host):
    start_stubborn(target, witness, nodes, retry={"lost": 1})
    os.kill(target.supervisor(host)[1], signal.SIGKILL)
    record = target.wait()
    assert ([attempt["reason"] for attempt in record["attempts"]], record["state"]) == (["lost", None], "succeeded")
    witness.check(starts=2 * nodes, ends=nodes)


@pytest.mark.parametrize(("frozen", "other"), [("n1", "n2"), ("n2", "n1")])
def test_a_silent_node_stops_the_others(target, witness, frozen, other):
    target.variables["jobyard_timeouts"]["silence"] = "3s"
    start_stubborn(target, witness, 2)
    inner = target.supervisor(frozen)[1]
    os.kill(inner, signal.SIGSTOP)
    record = target.wait(host=other)
    assert (record["reason"], record["failed_host"]) == ("lost", frozen)
    assert record["message"].endswith(f"{frozen} was silent for 3s")
    assert witness.alive() == [str(list(ADDRESSES).index(frozen))]

    os.kill(inner, signal.SIGCONT)
    assert target.wait(host=frozen)["reason"] == "lost"
    witness.check(starts=2, ends=0)


@pytest.mark.parametrize(
    ("difference", "state", "message"),
    [
        ({"start_time": 1}, "failed", "the supervisor on n1 died"),
        ({"boot_id": "before"}, "failed", "n1 was restarted"),
        ({"boot_id": "other", "machine": "far"}, "unknown", "it runs on far, whose processes are not seen here"),
    ],
    ids=["pid reused", "rebooted", "another machine"],
)
def test_a_stranger_with_the_supervisors_pid_is_left_alone(target, witness, difference, state, message):
    target.submit(run=witness.held())
    witness.await_starts()
    kill_both(target, "n1")
    eventually(lambda: not target.processes())

    # It holds back what it can, so that any signal shows as pending, or else as a change of state.
    def hold_signals():
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())

    argv, other_job = ["/bin/sleep", "600"], {processes.MARKER: f"{uuid.uuid4().hex}-0"}
    with subprocess.Popen(argv, env=other_job, start_new_session=True, preexec_fn=hold_signals) as stranger:  # noqa: PLW1509
        try:
            run, stale = target.stored(), processes.identity(stranger.pid) | difference
            receipt = run.read("receipt") | {"native_id": str(stranger.pid), "process": stale}
            files.replace(run.path / "receipt.json", receipt)
            files.replace(run.attempt(1).path / "claim.json", {"receipt": receipt})
            assert (target.record()["state"], target.record()["message"]) == (state, message)
            target.backend().cancel(run, force=True)
            (run.path / "intent.json").write_text("")  # Then a forced cancel has only the pid to go by.
            target.cancel(force=True)
            assert target.run(run=witness.job())["state"] == "succeeded"
            eventually(lambda: processes.stat(stranger.pid)[:1] == [b"S"])
            assert b"ShdPnd:\t0000000000000000" in processes.read_proc(stranger.pid, "status")
        finally:
            stranger.kill()
    witness.check(starts=2, ends=1)


def test_a_gang_runs_with_a_longer_silence_than_the_kernel_takes(target):
    target.variables["jobyard_timeouts"]["silence"] = "24h"
    target.submit(run="true", nodes=2)
    assert target.wait()["state"] == "succeeded"
