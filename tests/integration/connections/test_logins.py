"""Sites that ask for a second factor, ban those who fail too often, or lie behind a jump host."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from jobyard import runner
from support.user import HOLD, MARK
from support.waiting import eventually


def test_the_users_own_master_is_used_and_left_open(site):
    user, master = site.user, site.open_master()
    assert user.jobyard("run", user.job(target="factor", run="id -un")).stdout == "ann\n"
    assert master.poll() is None
    assert (site.logins(), site.refused_logins()) == (1, 0)


def test_a_refused_login_is_not_repeated_even_with_ansibles_retries(site):
    site.set(ansible_ssh_retries=3)
    site.configure_ssh("LogLevel QUIET")
    result = site.user.jobyard("run", site.user.job(target="factor", run="true"), exits=4)
    assert result.stderr.count("\n") == 1
    assert "factor is unreachable: ann@127.0.0.3: Permission denied (password). Run jobyard on a term" in result.stderr
    assert eventually(site.refused_logins) == 1


@pytest.mark.parametrize("target", ["open", "behind"])
def test_an_account_that_is_turned_away_without_a_word_is_tried_once_on_each_host(site, target):
    site.run_inside("sed", "-i", "/^account/s/pam_permit.so/pam_succeed_if.so user != ann/", "/etc/pam.d/sshd")
    site.set(ansible_ssh_retries=3)
    site.configure_ssh("Host inner.example\nProxyJump root@127.0.0.2\nHost *")
    site.add_group_behind(2)
    assert "it has broken off the login." in site.user.jobyard("list", "-t", target, exits=4).stderr
    assert site.log().count("Access denied for user ann") == {"open": 1, "behind": 2}[target]


def test_a_session_does_not_repeat_a_refused_login_and_takes_a_master_that_opens_later(site, monkeypatch):
    monkeypatch.setenv("HOME", str(site.user.home))
    site.configure_ssh(f"ControlPath {site.scratch}/own-%h")

    def refusal(_):
        with pytest.raises(runner.Unreachable, match="Permission denied"):
            session.jobs(target="factor")

    with runner.connect(site.cluster.inventory) as session, ThreadPoolExecutor(4) as threads:
        list(threads.map(refusal, range(8)))
        site.open_master()
        assert session.jobs(target="factor") == []
    assert (site.logins(), site.refused_logins()) == (1, 1)


@pytest.mark.parametrize("target", ["factor", "code"])
def test_ansible_password_needs_no_virtual_environment_on_path(site, target):
    site.set(ansible_password="ann-password")
    assert site.user.json("list", "-t", target, PATH="/usr/bin:/bin") == []
    assert (site.logins(), site.refused_logins()) == (1, 0)


def test_a_wrong_password_is_tried_once(site):
    site.set(ansible_password="not-anns", ansible_ssh_retries=3)
    result = site.user.jobyard("run", site.user.job(target="factor", run="true"), exits=4)
    assert "Permission denied" in result.stderr
    assert site.log().count("Failed password") == 1


def test_following_ends_after_one_refusal_when_the_master_has_gone(site):
    user, master = site.user, site.open_master()
    run = user.start("jobyard", "run", user.job(target="factor", run=f"echo began; {HOLD}; {MARK}"))
    assert run.stdout.readline() == "began\n"
    master.terminate()
    stderr = run.communicate(timeout=60)[1]
    assert run.returncode == 4 and "Permission denied" in stderr
    assert eventually(site.refused_logins) == 1
    user.finish()
    eventually(lambda: user.marked("ran"))


def test_ansibles_retries_count_where_a_host_does_not_answer(site):
    ssh = site.user.home / "ssh"
    ssh.write_text(
        f'#!/bin/sh\n[ "$1" = -G ] || ! mkdir {site.user.home}/tried 2>/dev/null || set -- -p 1 "$@"\nexec ssh "$@"\n'
    )
    ssh.chmod(0o755)
    site.set(ansible_ssh_executable=str(ssh), ansible_ssh_retries=1)
    assert site.user.json("list", "-t", "open") == []
    assert (site.user.home / "tried").exists()


def test_a_key_with_a_passphrase_takes_it_from_ansible_password(site):
    subprocess.run(["ssh-keygen", "-qp", "-P", "", "-N", "open sesame", "-f", site.scratch / "client_key"], check=True)
    site.set(ansible_password="open sesame", ansible_sshpass_prompt="passphrase")
    assert site.user.jobyard("run", site.user.job(target="open", run="id -un")).stdout == "ann\n"


@pytest.mark.parametrize("where", ["ssh_config", pytest.param("inventory", marks=pytest.mark.slow)])
def test_a_job_runs_behind_a_jump_host(site, where):
    if where == "ssh_config":
        site.configure_ssh("Host inner.example\nProxyJump 127.0.0.2\nHost *")
    else:
        site.set(ansible_ssh_extra_args="-J 127.0.0.2")
    file = site.user.job(target="inner", run="id -un")
    for _ in range(2):
        assert site.user.jobyard("run", file, "--again").stdout == "ann\n"
    assert site.logins() == 2  # The second command has gone through Ansible's master.


@pytest.mark.slow
def test_many_hosts_do_not_crowd_their_jump_host(site):
    site.set(ansible_ssh_extra_args="-J 127.0.0.2", ansible_ssh_args="-o ControlMaster=no")
    site.add_group_behind(24)
    result = site.user.jobyard("list", "-t", "behind")
    assert "unreachable" not in result.stderr and site.logins() == 48


def test_a_jump_host_that_refuses_is_asked_once_for_all_behind_it(site):
    site.set(ansible_ssh_extra_args="-J 127.0.0.3")
    site.add_group_behind(32)
    result = site.user.jobyard("list", "-t", "behind", exits=4)
    assert """ssh asked "ann@127.0.0.3's password:", and got no answer. Run jobyard on a terminal""" in result.stderr
    assert eventually(site.refused_logins) == 1 and "Failed password" not in site.log()


def test_a_host_that_is_down_behind_a_jump_host_is_told_so(site):
    site.set(ansible_ssh_extra_args="-J 127.0.0.2 -o HostName=127.0.0.9")
    assert "connect failed: Connection refused" in site.user.jobyard("list", "-t", "inner", exits=4).stderr
