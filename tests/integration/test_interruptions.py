"""Ctrl-C leaves nothing behind but what was submitted."""

import contextlib
import glob
import os
import signal
import subprocess
import sys

import pytest
from support.cluster import ROOT
from support.user import BIN
from support.waiting import eventually, is_running

COMMANDS = {
    "command": ["jobyard", "run", "job.yml"],
    "playbook": ["ansible-playbook", ROOT / "run_job.yml", "-e", "job_file=job.yml"],
}
# It passes on the first two megabytes, and then only drains its input.
STALLING_SSH = """#!{python}
import os, subprocess, sys
ssh, count = subprocess.Popen(["ssh", *sys.argv[1:]], stdin=subprocess.PIPE, bufsize=0), 0
while piece := os.read(0, 65536):
    if count < 2_000_000:
        count += ssh.stdin.write(piece)
    elif not os.path.exists("{marks}/stalled"):
        print(os.getpid(), file=open("{marks}/stalled", "w"), flush=True)
ssh.communicate()
"""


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


def sizes_of_open_files(folder):
    """Also of those that have no name."""
    sizes = []
    for descriptor in glob.glob("/proc/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            if os.readlink(descriptor).startswith(f"{folder}/"):
                sizes.append(os.stat(descriptor).st_size)
    return sizes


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


def test_half_an_upload_leaves_nothing_on_the_target(user, tmp_path):
    (user.folder / "weights.bin").write_bytes(os.urandom(3_000_000))
    stalling = tmp_path / "stalling-ssh"
    stalling.write_text(STALLING_SSH.format(python=sys.executable, marks=user.marks))
    stalling.chmod(0o755)
    user.job(target="node01", workdir=".", run="true")
    (tmp_path / "target").mkdir()
    variables = ["-e", f"ansible_ssh_executable={stalling} jobyard_home={tmp_path}/target/store"]

    def is_half_there():
        return user.marked("stalled") and any(size > 1_000_000 for size in sizes_of_open_files(tmp_path / "target"))

    assert interrupt(user, COMMANDS["command"], is_half_there, *variables) == 130
    eventually(lambda: not sizes_of_open_files(tmp_path / "target"))
    assert {path.parent.name for path in files_in(tmp_path / "target") if path.stat().st_size} <= {"runtime", "spare"}
    assert not is_running(*user.marked("stalled"))


def test_in_a_session_ctrl_c_ends_the_hook_and_the_session_goes_on(local_user):
    user = local_user
    user.job(run="true", hooks={"package": f"echo $$ > {user.marks}/pid; kill -INT $CALLER; sleep 100"})
    script = f"""if True:
        import os, signal, time
        from jobyard import runner
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.environ["CALLER"] = str(os.getpid())
        with runner.connect() as session:
            try:
                session.run("job.yml")
            except KeyboardInterrupt:
                while os.path.exists("/proc/" + open("{user.marks}/pid").read().strip()):
                    time.sleep(0.05)
                print(session.jobs())
    """
    (user.folder / "program.py").write_text(script)
    with user.start("python", "program.py") as program:
        assert program.communicate(timeout=60) == ("[]\n", "")


def test_during_the_imports_there_is_no_traceback():
    script = """if True:
        import os, signal, sys
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.addaudithook(lambda event, about: event == "import" and about[0] == "click" and os.kill(os.getpid(), 2))
        from jobyard._cli import main
    """
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (130, "")
