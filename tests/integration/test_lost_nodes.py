"""Supervisors that die or fall silent, members that do not come, and strangers at the leader's port."""

import contextlib
import json
import os
import signal
import socket

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.processes import send
from support.target import ADDRESSES, until
from support.waiting import eventually, is_running

pytest_plugins = ["support.target"]

# The first attempt stays, with a child that has daemonised and ignores TERM. A later one fails if it meets them.
STAYS_ONCE = """
if [ "$JOB_ATTEMPT" = 1 ]; then
    (trap "" TERM; setsid sleep 600 & echo $! >> "$MARKS/pids")
    echo $$ >> "$MARKS/pids"
    exec sleep 600
fi
for pid in $(<"$MARKS/pids"); do [ ! -e /proc/$pid ]; done
"""


def survivors(target):
    return list(filter(is_running, target.marked("pids")))


@pytest.mark.parametrize("victim", ["outer", "inner"])
@pytest.mark.parametrize(("nodes", "host"), [(1, "n1"), (2, "n1"), (2, "n2")])
def test_when_one_supervisor_process_is_killed_the_other_stops_the_job(target, nodes, host, victim):
    target.submit(nodes=nodes, secrets=["TOKEN"], secret_values={"TOKEN": "hunter2"}, run=STAYS_ONCE)
    target.await_marks("pids", 2 * nodes)
    os.kill(target.supervisor(host)[victim == "inner"], signal.SIGKILL)
    eventually(lambda: not target.processes())  # Nobody has asked for a record yet.
    assert list(target.path.rglob("secrets.json")) == []
    record = target.record()
    assert (record["state"], record["reason"], record["failed_host"]) == ("failed", "lost", host)


@pytest.mark.parametrize(("nodes", "host"), [(1, "n1"), (2, "n1"), (2, "n2")])
def test_when_both_are_killed_the_next_look_at_that_host_clears_up(target, nodes, host):
    target.submit(nodes=nodes, run=STAYS_ONCE)
    target.await_marks("pids", 2 * nodes)
    both = target.supervisor(host)
    send(both, signal.SIGSTOP)  # Or one would notice the death of the other.
    send(both, signal.SIGKILL)
    for member in list(ADDRESSES)[:nodes]:
        record = target.wait(host=member)
        assert (record["state"], record["reason"], record["failed_host"]) == ("failed", "lost", host)
    assert survivors(target) == []


@pytest.mark.parametrize(("nodes", "host"), [(1, "n1"), (2, "n1"), (2, "n2")])
def test_a_lost_attempt_is_retried_once_nothing_of_it_is_left(target, nodes, host):
    target.submit(nodes=nodes, retry={"lost": 1}, run=STAYS_ONCE)
    target.await_marks("pids", 2 * nodes)
    os.kill(target.supervisor(host)[1], signal.SIGKILL)
    record = target.wait()
    assert ([attempt["reason"] for attempt in record["attempts"]], record["state"]) == (["lost", None], "succeeded")


@pytest.mark.parametrize(("frozen", "other"), [("n1", "n2"), ("n2", "n1")])
def test_a_silent_node_stops_the_others(target, frozen, other):
    target.variables["jobyard_timeouts"]["silence"] = "3s"
    target.submit(nodes=2, run=STAYS_ONCE)
    target.await_marks("pids", 4)
    inner = target.supervisor(frozen)[1]
    os.kill(inner, signal.SIGSTOP)
    record = target.wait(host=other)
    assert (record["reason"], record["failed_host"]) == ("lost", frozen)
    assert record["message"].endswith(f"{frozen} was silent for 3s")
    assert len(survivors(target)) == 2

    os.kill(inner, signal.SIGCONT)
    assert target.wait(host=frozen)["reason"] == "lost"
    assert survivors(target) == []


def test_a_member_that_never_arrives_fails_the_run_before_anything_starts(target):
    target.variables["jobyard_timeouts"]["arrive"] = "1s"
    target.lead(nodes=3, setup='echo >> "$MARKS/ran"', run="true")
    record = target.wait()
    assert (record["reason"], record["message"]) == ("lost", "n2, n3 did not join within 1s")
    assert target.marked("ran") == []


def test_a_repeat_completes_a_half_launched_gang(target):
    job = {"nodes": 3, "run": 'echo $RANK >> "$MARKS/ran"'}
    target.join(target.lead(**job), "n2")
    eventually(lambda: target.record()["message"] == "waiting for n3 to join")
    assert target.submit(**job)["changed"] is False
    record = target.wait()
    assert (record["run_number"], record["state"]) == (1, "succeeded")
    assert sorted(target.marked("ran")) == ["0", "1", "2"]


def test_cancelling_a_half_launched_gang_ends_its_members(target):
    target.join(target.lead(nodes=3, run="true"), "n2")
    eventually(lambda: target.record()["message"] == "waiting for n3 to join")
    target.cancel()
    assert [target.wait(host=host)["state"] for host in ("n1", "n2")] == ["cancelled", "cancelled"]


def test_strangers_at_the_leaders_port_learn_nothing_and_change_nothing(target):
    ticket = target.lead(nodes=2, run="true")
    address = ADDRESSES["n1"], ticket["port"]
    hello = {"type": "hello", "node": 1, "nonce": "0", "rank_ports": []}
    messages = [{"type": "cancelled"}, [], hello, *({**hello, "proof": proof} for proof in ("0" * 64, "é", None))]
    garbage = [b"GET / HTTP/1.1\r\n\r\n", b"\xff\x00\xfe\n", b"[" * 100_000 + b"\n", b"x" * 3_000_000]
    for said in [*garbage, *(json.dumps(message).encode() + b"\n" for message in messages)]:
        with socket.create_connection(address, timeout=60) as stranger, stranger.makefile("rb") as heard:
            assert set(json.loads(heard.readline())) == {"type", "nonce"}
            with contextlib.suppress(ConnectionError):  # Closing on unread bytes resets the connection.
                stranger.sendall(said)
                assert heard.read() == b""

    with socket.create_connection(address):  # One who says nothing holds nobody up.
        target.join(ticket, "n2")
        assert target.wait()["state"] == "succeeded"


def test_a_member_with_the_wrong_key_is_not_let_in(target):
    ticket = target.lead(nodes=2, run=until("finish"))
    target.join(ticket, "n2", gang_key="0" * 64)
    assert target.wait(host="n2")["reason"] == "lost"
    record = target.record()
    assert (record["state"], record["message"]) == ("pending", "waiting for n2 to join")


def test_a_job_on_one_node_listens_on_no_port(target):
    target.submit(run=f'echo >> "$MARKS/ran"; {until("finish")}')
    target.await_marks("ran")
    links = [os.readlink(entry) for pid in target.supervisor() for entry in os.scandir(f"/proc/{pid}/fd")]
    assert [link for link in links if link.startswith("socket:")] == []
