import json
import os
import re
import shlex
import signal
from pathlib import Path

import pexpect
import pytest
from support.user import HOLD, MARK, User
from support.waiting import eventually


def test_a_repeat_executes_nothing_until_the_job_changes_or_is_forced(user):
    (user.folder / "input.txt").write_text("first\n")
    job = user.job(target="node01", workdir=".", run='cat input.txt >> "$MARKS/ran"')
    first = user.record("run", job)
    assert (first["changed"], first["state"], first["exit_code"]) == (True, "succeeded", 0)

    user.job(target="node01", workdir=".", run='cat input.txt >> "$MARKS/ran"', time="1h")  # Only its limit differs.
    assert "--again forces a new run" in user.jobyard("run", job).stderr
    assert user.marked("ran") == ["first"]

    again = user.record("run", job, "--again")
    assert (again["run_number"], again["job_dir"]) == (2, first["job_dir"])
    (user.folder / "input.txt").write_text("second\n")
    assert user.record("run", job)["job_dir"] != first["job_dir"]
    assert user.marked("ran") == ["first", "first", "second"]


@pytest.mark.slow
def test_an_active_job_refuses_a_change_and_a_removal_and_outlasts_a_wait(user):
    job = user.job(target="node01", env={"LR": "0.1"}, run=f"{MARK}; {HOLD}")
    started = user.jobyard("run", job, "-d")
    assert f"jobyard logs -f {user.name} " in started.stderr
    eventually(lambda: user.marked("ran"))

    conflict = user.jobyard("run", job, "--set", "env.LR=0.2", exits=3).stderr
    assert '- env.LR: "0.1"\n  + env.LR: "0.2"' in conflict
    assert "MARKS" not in conflict
    assert "Cancel it first" in user.json("remove", job, exits=3)["error"]
    assert "still running" in user.json("wait", job, "--timeout", "1", exits=124)["error"]

    waiting = user.start("jobyard", "run", job)
    assert waiting.stderr.readline().startswith("Attached to")
    user.jobyard("cancel", job)
    assert "was cancelled" in waiting.communicate()[1]
    assert waiting.returncode == 5
    assert user.marked("ran") == ["node01"]


def test_another_controller_follows_cancels_and_retries(user, tmp_path):
    (user.folder / "input.txt").write_text("shipped")
    run = f'echo "$(cat input.txt) $MODE"; [ "$MODE" = quick ] || {{ {HOLD}; }}'
    user.jobyard("run", user.job(target="pair", nodes=2, workdir=".", env={"MODE": "slow"}, run=run), "-d")
    user.folder.rename(tmp_path / "gone")

    other = User(tmp_path / "other", *user.inventories)
    following = other.start("jobyard", "logs", "-f", user.name)
    assert {following.stdout.readline() for _ in range(2)} == {"[0] shipped slow\n", "[1] shipped slow\n"}
    cancelled = other.record("cancel", user.name, "-t", "pair")
    assert (cancelled["state"], cancelled["changed"]) == ("cancelled", True)
    assert "was cancelled" in following.communicate()[1]
    assert following.returncode == 0

    retried = other.jobyard("retry", user.name, "-t", "pair", "--set", "env.MODE=quick")
    assert sorted(retried.stdout.splitlines()) == ["[0] shipped quick", "[1] shipped quick"]
    assert "(run 2 on pair) succeeded" in retried.stderr
    assert other.record("wait", user.name, "-t", "pair", "--run", 1, exits=5)["run_number"] == 1
    assert not (other.home / ".jobyard").exists()


@pytest.mark.slow
def test_a_large_workdir_is_uploaded_once(user):
    (user.folder / "weights.bin").write_bytes(os.urandom(3_000_000))
    job = user.job(target="node01", workdir=".", run="wc -c < weights.bin")
    python, sent = user.home / "python", user.home / "sent"
    python.write_text(f'#!/bin/sh\ntee {sent} | /usr/bin/python3 "$@"\n')
    python.chmod(0o755)
    for rate, copies in [(1, 1), (2, 0)]:
        run = user.jobyard("run", job, "--set", f"env.LR={rate}", "-e", f"ansible_python_interpreter={python}")
        assert (run.stdout, sent.stat().st_size // 3_000_000) == ("3000000\n", copies)


@pytest.mark.slow
def test_ctrl_c_detaches_and_the_command_it_prints_cancels(user):
    job = user.job(target="node01", run=f"echo begun; {HOLD}")
    with user.on_terminal("run", job, "-e", f"jobyard_home={user.name}", "-e", "TOKEN=swordfish") as terminal:
        terminal.expect("begun")
        assert len(user.processes()) >= 3  # The command, Ansible and its worker.
        terminal.sendintr()
        terminal.expect(pexpect.EOF)
    assert terminal.exitstatus == 130
    assert "Traceback" not in terminal.before and "swordfish" not in terminal.before
    assert f"jobyard logs -f {user.name} " in terminal.before
    eventually(lambda: not user.processes())

    user.inventories = []
    cancel = re.search(r"jobyard (cancel .*?)(\x1b|\r)", terminal.before)[1]
    assert user.record(*shlex.split(cancel))["changed"] is True


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["TERM", "KILL"])
@pytest.mark.slow
def test_a_killed_command_leaves_the_job_and_no_ansible(user, short_tmpdir, number):
    job = user.job(target="node01", run=f"echo begun; {HOLD}; {MARK}")
    command = user.start("jobyard", "run", job, TMPDIR=short_tmpdir)
    assert command.stdout.readline() == "begun\n"
    command.send_signal(number)
    command.communicate()
    eventually(lambda: not user.processes())
    user.finish()
    assert eventually(lambda: user.marked("ran")) == ["node01"]


def test_a_reader_that_leaves_early_is_not_a_failed_job(local_user):
    command = local_user.start("jobyard", "run", local_user.job(run=f"echo 1; {HOLD}; echo 2", time="4m"))
    assert command.stdout.readline() == "1\n"
    command.stdout.close()
    local_user.finish()
    assert command.wait() == 128 + signal.SIGPIPE
    assert command.stderr.read() == f"Submitted {local_user.name} (run 1 on localhost).\n"
    eventually(lambda: not local_user.processes())


def test_a_check_shows_the_plan_and_writes_nothing(local_user):
    user = local_user
    job = user.job(workdir=".", run=MARK, hooks={"package": "touch packaged", "before_submit": MARK})
    checked = user.jobyard("run", job, "--check")
    assert f"Would start {user.name} (run 1 on localhost)" in checked.stderr
    assert f"+ run: {json.dumps(MARK)}" in checked.stdout
    assert not (user.home / ".jobyard").exists()
    assert not (user.folder / "packaged").exists()
    assert user.marked("ran") == []


def test_the_status_line_leaves_a_terminal_before_a_plan_is_shown(local_user):
    with local_user.on_terminal("run", local_user.job(run="true"), "--check") as terminal:
        terminal.expect("Would start")
        assert "Connecting" in terminal.before
        terminal.expect(pexpect.EOF)
    assert "+ run: " in terminal.before
    assert "Connecting" not in terminal.before


@pytest.mark.slow
def test_a_failed_job_is_shown_listed_and_removed(local_user):
    user = local_user
    job = user.job(run="echo out; echo err >&2; touch model; exit 7", outputs=["model"])
    failed = user.jobyard("run", job, exits=1)
    assert failed.stderr.endswith(
        f"  err\n{user.name} (run 1 on localhost) failed: rank 0 on localhost exited with 7\n"
    )

    assert re.search(r"state +failed \(error\)", user.jobyard("status", user.name).stdout)
    assert user.record("logs", user.name)["log"] == "out\nerr\n"
    assert user.record("fetch", user.name, "-o", "results")["exit_code"] == 7
    assert (user.folder / "results" / user.name / "model").exists()
    planned = user.record("retry", user.name, "--check")
    assert (planned["run_number"], planned["changed"]) == (2, True)
    header, row = user.jobyard("list").stdout.splitlines()
    assert header.split()[:4] == ["NAME", "TARGET", "RUN", "STATE"]
    assert row.split()[:4] == [user.name, "localhost", "1", "failed"]

    job_dir = Path(user.record("remove", user.name)["job_dir"])
    assert (job_dir / "model").exists()
    assert user.json("list") == []
    assert user.record("run", job, exits=1)["run_number"] == 2  # A number is never used twice.
    user.jobyard("remove", user.name, "--purge")
    assert not job_dir.exists()


@pytest.mark.slow
def test_a_gang_is_listed_once(user):
    user.jobyard("run", user.job(target="pair", nodes=2, run="true"))
    listed = [record for record in user.json("list", "-t", "pair") if record["name"] == user.name]
    assert [(record["target"], record["state"]) for record in listed] == [("pair", "succeeded")]
