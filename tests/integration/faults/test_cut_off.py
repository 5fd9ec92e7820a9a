"""A gang whose network fails. n2 is in one namespace, the other hosts in another, and nftables cuts the wire."""

import contextlib
import re
import signal

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from support.namespaces import Namespace, tool
from support.target import ADDRESSES
from support.waiting import eventually
from support.witness import STUBBORN

pytest_plugins = ["support.target"]

FIRST = '[ "$JOB_ATTEMPT" != 1 ] || '


class Wire:
    def __init__(self, near, far):
        self._far = far
        with near.entered():
            tool("ip", "link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns", far.path)
        for namespace, hosts in ((near, ["n1", "n3"]), (far, ["n2"])):
            with namespace.entered():
                for host in hosts:
                    tool("ip", "address", "add", f"{ADDRESSES[host]}/24", "dev", "wire")
                for link in ("lo", "wire"):
                    tool("ip", "link", "set", link, "up")

    def cut(self, *directions):
        """Drop n2's `input`, its `output`, or both."""
        chains = [f"chain {way} {{ type filter hook {way} priority 0; counter drop; }};" for way in directions]
        with self._far.entered():
            tool("nft", f"table ip cut {{ {' '.join(chains)} }}")

    def mend(self):
        with self._far.entered():
            assert re.search(r"counter packets [1-9]", tool("nft", "list table ip cut"))
            tool("nft", "delete table ip cut")


@pytest.fixture
def wire(target, monkeypatch):
    for number, host in enumerate(list(ADDRESSES), start=1):
        monkeypatch.setitem(ADDRESSES, host, f"192.0.2.{number}")
    target.variables["jobyard_timeouts"]["silence"] = "4s"
    with contextlib.closing(Namespace("net")) as near, contextlib.closing(Namespace("net")) as far:
        call = target.call

        def call_there(operation, host="n1", **request):
            with (far if host == "n2" else near).entered():
                return call(operation, host, **request)

        target.call = call_there
        yield Wire(near, far)


def start_stubborn(target, witness, **fields):
    run = witness.job(f"{FIRST}exec sleep 600", before=f'trap "" TERM; {FIRST}{STUBBORN}')
    target.submit(nodes=2, run=run, **fields)
    witness.await_starts(2)


def run_without_n2(target, witness):
    ticket = target.lead(nodes=1, procs=2, run=witness.job())
    return target.wait(ticket["record"]["run_number"])


@pytest.mark.parametrize(
    "directions",
    [["input", "output"], *(pytest.param([way], marks=pytest.mark.slow) for way in ("input", "output"))],
    ids=" and ".join,
)
def test_a_follower_that_is_cut_off_has_stopped_when_its_attempt_ends(target, witness, wire, directions):
    start_stubborn(target, witness, retry={"lost": 1})
    wire.cut(*directions)
    eventually(lambda: target.stored().attempt(1).has("outcome"))
    witness.check(starts=2, ends=0)
    wire.mend()
    record = target.wait()
    assert ([attempt["reason"] for attempt in record["attempts"]], record["state"]) == (["lost", None], "succeeded")
    witness.check(starts=4, ends=2)


def test_a_run_on_other_hosts_waits_for_the_followers_of_a_leader_that_lost_power(target, witness, wire):
    target.variables["jobyard_timeouts"]["stop"] = "2s"
    start_stubborn(target, witness)
    wire.cut("input", "output")
    outer, _ = target.supervisor()
    machine = [outer, *processes.descendants([outer])]
    processes.send(machine, signal.SIGSTOP)
    processes.send(machine, signal.SIGKILL)
    assert target.wait()["reason"] == "lost"

    assert run_without_n2(target, witness)["state"] == "succeeded"
    assert target.wait(host="n2")["message"] == "the leader on n1 was silent for 4s"
    wire.mend()
    witness.check(starts=4, ends=2)
