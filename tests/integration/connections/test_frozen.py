"""A connection that neither answers nor closes, as after a laptop's sleep."""

import signal
import time

import pytest
from support.user import HOLD
from support.waiting import eventually

# In a sleep the wall clock moves on, and the monotonic one does not. Here it stays slow, so no silence grows long.
CLOCKS = """
import os, time
wall, monotonic, awake_until = time.time, time.monotonic, []

def has_slept():
    if not awake_until and os.path.exists(os.path.expanduser("~/slept")):
        awake_until.append(monotonic())
    return bool(awake_until)

time.time = lambda: wall() + 3600 if has_slept() else wall()
time.monotonic = lambda: awake_until[0] + (monotonic() - awake_until[0]) / 20 if has_slept() else monotonic()
"""


def test_a_wait_keeps_its_timeout_and_a_run_goes_on_by_a_new_connection(site):
    user = site.user
    run = user.start("jobyard", "run", user.job(target="open", run=f"echo before; {HOLD}; echo after"))
    assert run.stdout.readline() == "before\n"
    site.freeze(site.sessions())

    # If it outstayed its time, it would get past the frozen master and find the job running.
    waited = user.jobyard("wait", user.name, "-t", "open", "--timeout", "2", exits=4)
    assert "open has not answered in time." in waited.stderr

    user.finish()
    assert run.communicate(timeout=90)[0] == "after\n" and run.returncode == 0


@pytest.mark.slow
def test_a_master_whose_own_process_is_frozen_is_passed_by(site):
    user = site.user
    master = site.open_master()
    site.set(ansible_password="ann-password")
    site.freeze([master.pid])
    assert user.jobyard("run", user.job(target="factor", run="id -un")).stdout == "ann\n"
    assert site.logins() == 2


@pytest.mark.slow
def test_where_only_the_users_master_gets_in_following_waits_for_it(site):
    user, master = site.user, site.open_master()
    run = user.start("jobyard", "run", user.job(target="factor", run=f"echo before; {HOLD}; echo after"))
    assert run.stdout.readline() == "before\n"
    site.freeze([master.pid])
    user.finish()
    eventually(site.refused_logins)
    master.send_signal(signal.SIGCONT)
    assert run.communicate(timeout=90)[0] == "after\n" and run.returncode == 0
    assert site.refused_logins() == 1


def test_following_goes_on_at_once_after_a_long_sleep(site):
    user = site.user
    (user.home / "sitecustomize.py").write_text(CLOCKS)
    site.configure_ssh("ServerAliveInterval 1000")  # Nor is ssh to notice.
    file = user.job(target="open", run=f"echo before; {HOLD}; echo after")
    run = user.start("jobyard", "run", file, PYTHONPATH=str(user.home))
    assert run.stdout.readline() == "before\n"
    site.freeze(site.sessions())
    time.sleep(2)  # What was on its way arrives.
    (user.home / "slept").touch()
    user.finish()
    assert run.communicate(timeout=90)[0] == "after\n" and run.returncode == 0
