"""Hosts that hide processes, end them at logout, or kill some for want of memory."""

import contextlib
import ctypes
import os
import subprocess

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.base import Refused
from support.crashes import FORK
from support.namespaces import Namespace, tool
from support.target import ending
from support.waiting import is_running

pytest_plugins = ["support.target"]

PR_CAPBSET_DROP, CAP_KILL, CAP_SYS_PTRACE = 24, 5, 19
AGENT = 'eval "$(ssh-agent -s)"; echo $SSH_AGENT_PID >> "$MARKS/agent"'


@pytest.fixture
def own_mounts():
    with contextlib.closing(Namespace("mnt")) as namespace, namespace.entered():
        tool("mount", "--make-rprivate", "/")
        yield


def submit_without(capability, target, **job):
    """In this respect, the supervisor is then an ordinary user's."""

    def submit():
        assert ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0
        target.submit(**job)

    submitter = FORK.Process(target=submit)
    submitter.start()
    submitter.join()
    assert submitter.exitcode == 0


@pytest.mark.parametrize("hidepid", ["noaccess", "invisible"])
@pytest.mark.parametrize(
    ("job", "reason"),
    [({"run": "true"}, None), ({"run": 'exec ssh-agent -D -a "$MARKS/socket"', "time": "1s"}, "timeout")],
)
def test_processes_that_hidepid_hides_are_stopped(target, own_mounts, hidepid, job, reason):
    # Only kernels that know these words keep the option to one mount.
    tool("mount", "-t", "proc", "-o", f"hidepid={hidepid},gid=65534", "proc", "/proc")
    is_hidden = "until ! cat /proc/$SSH_AGENT_PID/stat; do sleep 0.1; done"
    submit_without(CAP_SYS_PTRACE, target, setup=f"{AGENT}; {is_hidden}", **job)
    assert target.wait()["reason"] == reason
    assert not is_running(int(target.marked("agent")[0]))


def test_a_job_ends_although_it_leaves_a_process_that_it_may_not_signal(target):
    if os.getuid():
        pytest.skip("only root can act as another user")
    run = 'setpriv --reuid=65534 sleep 300 & while kill -0 $!; do sleep 0.1; done; echo $! > "$MARKS/left"'
    submit_without(CAP_KILL, target, run=run)
    assert ending(target.wait()) == ("succeeded", None, 0)
    assert f"process {target.marked('left')[0]} was left running" in target.output("jobyard").decode()


HOG = """python3 -c '
import os, time
hoard = b"x" * (50 << 20)
time.sleep(1.5)
os.system("count")
os.kill(os.getpid(), 9)'"""


@pytest.mark.parametrize(
    ("run", "reason"),
    [
        ("count_elsewhere; timeout -s KILL 0.1 sleep 9", "error"),
        ("count_elsewhere; count; timeout -s KILL 2.5 sleep 9", "error"),
        ("count; kill -KILL $$", "oom"),
        (f"{HOG} || {{ sleep 2; exit 137; }}", "oom"),
    ],
    ids=["another cgroup's", "an earlier one in a shared cgroup", "a rank's", "a child's"],
)
def test_only_a_kill_of_the_jobs_own_process_is_oom(target, own_mounts, tmp_path, monkeypatch, run, reason):
    """The job itself plays the kernel, on counters that stand in for the real ones."""
    tool("mount", "-t", "tmpfs", "tmpfs", "/sys/fs/cgroup")
    os.mkdir("/sys/fs/cgroup/memory")
    counters = {"count": "/sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control"}
    counters["count_elsewhere"] = f"{tmp_path}/vmstat"
    for name, paths in counters.items():
        subprocess.run(["tee", *paths.split()], input=b"oom_kill 0\n", stdout=subprocess.DEVNULL, check=True)
        (tmp_path / name).write_text(f"#!/bin/sh\nfor each in {paths}; do echo oom_kill 1 1<> $each; done\n")
        (tmp_path / name).chmod(0o755)
    tool("mount", "--bind", tmp_path / "vmstat", "/proc/vmstat")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert ending(target.run(run=run)) == ("failed", reason, 137)


# logind with KillUserProcesses=yes, and a systemd that is too old for OOMPolicy.
BUSCTL = """#!/bin/bash
case "$*" in
    *OOMPolicy*) exit 1 ;;
    --user*StartTransientUnit*) [ $BUS = up ] && echo "${*: -2:1}" > "$MARKS/moved" ;;
    */session/self*) [ ! -e "$MARKS/moved" ] && echo 's "ann"' ;;
    *Linger) echo "b $LINGER" ;;
    *) printf 'b true\\nas 0\\nas 0\\n' ;;
esac
"""


@pytest.fixture
def logind(tmp_path, monkeypatch):
    def start(lingers, bus="up"):
        (tmp_path / "busctl").write_text(BUSCTL)
        (tmp_path / "busctl").chmod(0o755)
        for name, value in {"PATH": f"{tmp_path}:{os.environ['PATH']}", "LINGER": lingers, "BUS": bus}.items():
            monkeypatch.setenv(name, value)

    return start


@pytest.mark.parametrize(("lingers", "bus", "mend"), [("false", "up", "enable-linger"), ("true", "down", "D-Bus")])
def test_a_job_that_the_logout_would_end_is_refused(target, logind, lingers, bus, mend):
    logind(lingers, bus)
    with pytest.raises(Refused, match=f"On n1, systemd-logind would end the job when ann logs out.*{mend}"):
        target.submit(run="true")
    assert not target.stored().has("intent")


def test_a_member_that_the_logout_would_end_does_not_join(target, logind):
    ticket = target.lead(nodes=2, run="true")
    logind("false")
    with pytest.raises(Refused, match="On n2, systemd-logind"):
        target.join(ticket, "n2")


def test_the_job_of_a_user_who_lingers_starts_outside_the_session(target, logind):
    logind("true")
    assert target.run(run='cat "$MARKS/moved"')["state"] == "succeeded"
    assert int(target.output()) == os.getpid()
