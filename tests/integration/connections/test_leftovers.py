"""However a call ends, nothing of it stays on either side but the job, and the master that Ansible keeps."""

import signal

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from support.cluster import ROOT
from support.user import HOLD
from support.waiting import eventually

BECOME = {"ansible_become": True, "ansible_become_user": "console", "ansible_become_password": "ann-password"}


def left_of_the_call(site):
    return [line for line in site.processes() if b"[mux]" not in line and not line.startswith(b"sshd")]


def following(site, command):
    user = site.user
    file = user.job(target="open", run=f"echo began; {HOLD}")
    if command == "playbook":
        process = user.start("ansible-playbook", ROOT / "run_job.yml", "-e", f"job_file={file}")
    else:
        process = user.start("jobyard", "run", file)
    assert "began\n" in process.stdout
    return process


@pytest.mark.parametrize(
    ("command", "victims", "variables"),
    [("jobyard", "first", {}), ("jobyard", "with Ansible", BECOME), ("playbook", "first", {})],
    ids=["the command", "the command and Ansible, under become", "ansible-playbook"],
)
def test_after_a_kill(site, command, victims, variables):
    site.set(ansible_ssh_args="-o ControlMaster=no", **variables)
    with following(site, command) as process:
        others = processes.descendants([process.pid]) if victims != "first" else []
        others = [pid for pid in others if b"_playbook_main" in processes.read_proc(pid, "cmdline")]
        assert any(b"jobyard-python" in line for line in site.processes())
        processes.send([process.pid, *others], signal.SIGKILL)
    eventually(lambda: not site.sessions(), timeout=30)
    site.user.finish()
    eventually(lambda: not site.processes(), timeout=30)


def test_after_ctrl_c_and_after_a_whole_call(site):
    user = site.user
    run = user.on_terminal("run", user.job(target="open", run=f"echo began; {HOLD}"))
    run.expect_exact("began")
    run.sendintr()
    run.read()
    assert run.wait() == 130 and not user.processes()
    user.finish()
    user.jobyard("wait", user.name, "-t", "open")
    assert not user.processes()
    eventually(lambda: not left_of_the_call(site), timeout=30)
