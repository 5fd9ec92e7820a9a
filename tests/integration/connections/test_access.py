"""A shell and a port go the way that the inventory gives."""

import signal

import pexpect
import pytest
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from support import access
from support.user import HOLD
from support.waiting import eventually

WAYS = {
    "sudo on a terminal": {"ansible_become_user": "console", "ansible_become_password": "ann-password"},
    "su with a password": {
        "ansible_become_user": "service",
        "ansible_become_method": "su",
        "ansible_become_password": "service-password",
    },
}


@pytest.mark.parametrize("way", ["sudo on a terminal", pytest.param("su with a password", marks=pytest.mark.slow)])
def test_behind_a_jump_host_and_as_another_user(site, way):
    user = site.user
    site.configure_ssh("Host inner.example\nProxyJump 127.0.0.2\nHost *")
    site.set(ansible_become=True, **WAYS[way])
    user.jobyard("run", "-d", user.job(target="inner", run=access.SERVE))
    assert access.run_beside(user, "id", "-un").stdout.decode().strip() == WAYS[way]["ansible_become_user"]
    access.try_pipes(user)
    access.try_terminal(user)
    access.try_dying(user)
    with access.forwarded(user) as (_, address):
        assert access.fetch(f"{address}/hello") == b"hello"
    user.finish()


@pytest.mark.slow
def test_a_lost_connection_ends_the_shell_at_both_ends(site):
    user, seconds = site.user, access.unusual_seconds()
    user.jobyard("run", "-d", user.job(target="open", run=HOLD))
    terminal = user.on_terminal("shell", "job.yml")
    terminal.expect_exact(f"({user.name}) ")
    terminal.sendline(f"sleep {seconds}")
    eventually(lambda: access.sleeping(seconds))
    processes.send(site.sessions(), signal.SIGKILL)
    terminal.expect_exact("open is unreachable")
    assert terminal.getecho()  # The terminal is no longer raw.
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 4
    eventually(lambda: not access.sleeping(seconds))
    user.finish()
    assert user.record("wait", "job.yml")["state"] == "succeeded"
