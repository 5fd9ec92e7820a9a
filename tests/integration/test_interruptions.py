"""Ctrl-C leaves nothing behind but what was submitted."""

import os
import shutil
import signal
import subprocess
import sys

import pytest
from support.cluster import ROOT
from support.user import BIN, HOLD
from support.waiting import eventually, is_running

COMMANDS = {
    "command": ["jobyard", "run", "job.yml"],
    "playbook": ["ansible-playbook", ROOT / "run_job.yml", "-e", "job_file=job.yml"],
}


def interrupt(user, command, when, *arguments, **variables):
    """Run a command, press Ctrl-C once the condition holds, and return its exit code."""
    inventories = [word for inventory in user.inventories for word in ("-i", inventory)]
    with subprocess.Popen(
        [BIN / command[0], *command[1:], *inventories, *arguments],
        cwd=user.folder,
        env=user.environment | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509 - It takes no lock.
    ) as process:
        eventually(lambda: when() or process.poll() is not None)
        os.killpg(process.pid, signal.SIGINT)
        output = process.communicate(timeout=60)[0]
    assert "Traceback" not in output
    return process.returncode


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize("command", COMMANDS)
def test_the_package_hook_ends_with_all_that_it_has_started(local_user, command):
    user = local_user
    hook = f"""
        cd {user.marks}
        (sleep 100 & echo $! >> pids)
        timeout 100 sleep 100 & echo $! >> pids
        trap '' TERM; echo $$ >> pids; sleep 100
    """
    user.job(run="true", hooks={"package": hook})
    assert interrupt(user, COMMANDS[command], lambda: len(user.marked("pids")) == 3) in (99, 130)
    eventually(lambda: not any(map(is_running, user.marked("pids"))), timeout=0 if command == "command" else 10)
    assert not (user.home / ".jobyard/jobs").exists()


def test_nothing_is_begun_after_ctrl_c(local_user):
    user = local_user
    user.job(run="true", hooks={"package": f"echo began > {user.marks}/hook"})
    slow = user.folder / "slow-inventory"
    slow.write_text(f"#!/bin/sh\necho read > {user.marks}/inventory; sleep 1; echo {{}}\n")
    slow.chmod(0o755)
    assert interrupt(user, COMMANDS["command"], lambda: user.marked("inventory"), "-i", slow) == 130
    assert not user.marked("hook") and not (user.home / ".jobyard/jobs").exists()


def test_an_upload_is_taken_off_the_target(user, tmp_path):
    (user.folder / "weights.bin").write_bytes(os.urandom(1_000_000))
    slow = tmp_path / "slow-sftp"
    slow.write_text(f'#!/bin/sh\nsftp "$@" && echo $$ > {user.marks}/sent && exec sleep 100\n')
    slow.chmod(0o755)
    user.job(target="node01", workdir=".", run="true")
    variables = ["-e", f"ansible_sftp_executable={slow} ansible_remote_tmp={tmp_path}/remote"]
    seen = []

    def has_arrived():
        seen[:] = files_in(tmp_path / "remote") if user.marked("sent") else []
        return seen

    assert interrupt(user, COMMANDS["command"], has_arrived, *variables) == 130
    assert [path.suffix for path in seen] == [".gz"]
    assert files_in(tmp_path / "remote") == [] and not is_running(*user.marked("sent"))


@pytest.mark.parametrize("moment", ["submit", "wait"])
def test_under_become_no_file_of_ansibles_keeps_a_secret(user, tmp_path, moment):
    if os.getuid() or not shutil.which("su"):
        pytest.skip("needs root and su")
    held = f'echo here > "$MARKS/held"; {HOLD}'
    fields = {"run": held} if moment == "wait" else {"run": "true", "hooks": {"before_submit": held}}
    user.job(target="node01", secrets=["TOKEN"], **fields)
    variables = ["-e", f"ansible_become=true ansible_become_method=su ansible_remote_tmp={tmp_path}/remote"]
    variables += ["-e", f"jobyard_home={tmp_path}/store"]

    def is_held():  # While the job runs, the module's file has to go without any interruption.
        return user.marked("held") and bool(files_in(tmp_path / "remote")) == (moment == "submit")

    try:
        assert interrupt(user, COMMANDS["command"], is_held, *variables, TOKEN="made-up") == 130
        assert files_in(tmp_path / "remote") == []
    finally:
        user.finish()
    eventually(lambda: list(tmp_path.glob("store/jobs/*/*/1/outcome.json")) or moment == "submit")


def test_during_the_imports_there_is_no_traceback():
    script = """if True:
        import os, signal, sys
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.addaudithook(lambda event, about: event == "import" and about[0] == "click" and os.kill(os.getpid(), 2))
        from jobyard._cli import main
    """
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (130, "")
