"""On a terminal, ssh's questions reach the user."""

import json

import pexpect
import pytest
from support.waiting import eventually


def ending(command):
    command.expect(pexpect.EOF)
    return command.wait(), command.before


def test_a_new_host_key_is_shown_and_a_password_may_be_typed_again(site):
    known_hosts = site.cluster.path / "known_hosts"
    known_hosts.write_text("")
    site.configure_ssh("StrictHostKeyChecking ask")
    refused = site.user.jobyard("list", "-t", "open", exits=4)
    assert "its host key is unknown or has changed" in refused.stderr and not known_hosts.read_text()

    run = site.user.on_terminal("run", site.user.job(target="factor", run='echo "I am $(id -un)"'))
    run.expect(r"(?s)SHA256:.*\(yes/no/\[fingerprint\]\)\? ")
    run.sendline("yes")
    for password in ("mistyped", "ann-password"):
        run.expect_exact("ann@127.0.0.3's password: ")
        assert "mistyped" not in run.before
        run.sendline(password)
    status, output = ending(run)
    assert status == 0 and "I am ann" in output and "ann-password" not in output
    assert known_hosts.read_text()


def test_hosts_ask_for_their_codes_one_after_another(site):
    inventory = site.user.home / "three.json"
    hosts = {f"code{number}": {"ansible_host": "127.0.0.5"} for number in range(3)}
    inventory.write_text(json.dumps({"guarded": {"children": {"three": {"hosts": hosts}}}}))
    site.user.inventories.append(inventory)
    site.set(ansible_ssh_args="-o ControlMaster=no")
    command = site.user.on_terminal("list", "-t", "three")
    for _ in hosts:
        command.expect_exact("Password: ")
        eventually(lambda: site.log().count("Postponed keyboard-interactive for") >= 3)
        assert command.expect_exact(["Password: ", pexpect.TIMEOUT], timeout=0.3) == 1
        command.sendline("ann-password")
    assert ending(command)[0] == 0
    assert (site.logins(), site.refused_logins()) == (3, 0)


def test_a_jump_host_may_ask_and_the_user_take_longer_than_any_timeout(site):
    site.set(ansible_ssh_extra_args="-J 127.0.0.5", ansible_ssh_timeout=1)
    command = site.user.on_terminal("list", "-t", "inner")
    command.expect_exact("Password: ")
    command.expect(pexpect.TIMEOUT, timeout=1.5)
    command.sendline("ann-password")
    assert ending(command)[0] == 0


@pytest.mark.parametrize(("key", "exits"), [("c", 130), ("d", 4)])
def test_leaving_a_question_tries_no_password_and_leaves_nothing(site, key, exits):
    command = site.user.on_terminal("list", "-t", "factor")
    command.expect_exact("password: ")
    command.sendcontrol(key)
    status, output = ending(command)
    assert status == exits and "Traceback" not in output
    eventually(lambda: not site.processes(), timeout=20)
    assert "Failed" not in site.log()
