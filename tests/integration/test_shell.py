"""`jobyard shell` on plain hosts."""

import json
import subprocess
from pathlib import Path

import pexpect
import pytest
from support import access
from support.access import run_beside, variables_beside
from support.cluster import built
from support.files import files_holding
from support.gpus import Gpus
from support.user import HOLD, MARK, command_lines
from support.waiting import eventually

SECRET = "made-up-5c1e77"


def test_a_shell_is_beside_the_ranks_and_the_job_does_not_notice(user, ssh):
    (user.folder / "code").mkdir()
    (user.folder / "code/train.py").touch()
    setup = f"{MARK}; export BY_SETUP=$$; cd code; umask 027"
    run = f'echo "$BY_SETUP" > "$MARKS/setup-$RANK"; {HOLD}'
    job = user.job(target="pair", nodes=2, procs=2, workdir=".", setup=setup, secrets=["TOKEN"], run=run)
    user.jobyard("run", "-d", job, TOKEN=SECRET)

    found = variables_beside(user, "--node", 1)  # It waits for the start.
    eventually(lambda: user.marked("setup-2"))
    assert (found["TEST_HOST"], found["RANK"], found["WORLD_SIZE"], found["TOKEN"]) == ("node02", "2", "4", SECRET)
    assert ([found["BY_SETUP"]], found["PWD"]) == (user.marked("setup-2"), f"{found['JOB_DIR']}/code")
    assert not {"MASTER_PORT", "JOB_DONE_FILE", "JOBYARD_RUN"} & found.keys()
    access.try_terminal(user)
    access.try_pipes(user)
    access.try_dying(user)

    shell = user.on_terminal("shell", job)
    shell.expect_exact(f"Beside {user.name} (run 1), which is running on node01.")
    shell.sendline("umask")
    shell.expect_exact("0027")
    with access.interrupted(user):
        assert not [line for line in command_lines().values() if SECRET.encode() in line]
    assert {Path(path).name for path in files_holding([SECRET], [ssh.path / "homes", user.home])} == {"secrets.json"}
    user.finish()
    assert user.record("wait", job)["state"] == "succeeded" and len(user.marked("ran")) == 2
    shell.sendline("echo still-$((1 + 1)); exit")
    shell.expect_exact("still-2")
    shell.expect(pexpect.EOF)
    assert not list(Path(found["JOB_DIR"]).glob(".jobyard/hold-????????????????"))


def test_afterwards_it_has_the_sites_setup_and_files_of_its_own(local_user):
    user = local_user
    (user.home / "inventory.yml").write_text(
        "all: {hosts: {localhost: {ansible_connection: local, jobyard_setup: export BY_SITE=$JOB_NAME}}}"
    )
    user.inventories.append(user.home / "inventory.yml")
    (user.folder / "code").mkdir()
    (user.folder / "code/train.py").write_text("shipped\n")
    records = [
        user.record("run", user.job(workdir="code", setup=MARK, run="true", env={"LR": rate})) for rate in ("1", "2")
    ]
    first, second = (Path(record["job_dir"], "train.py") for record in records)
    assert first.samefile(second)

    script = 'echo "$BY_SITE $LR"; echo edited > train.py'
    edited = run_beside(user, "sh", "-c", script, options=["--run", 1])
    assert (edited.returncode, edited.stdout.decode(), edited.stderr) == (0, f"{user.name} 1\n", b"")
    assert (first.read_text(), second.read_text(), len(user.marked("ran"))) == ("edited\n", "shipped\n", 2)

    terminal = user.on_terminal("shell", "job.yml")
    terminal.expect_exact("(run 2) is not running. This is its folder on localhost.")
    terminal.expect_exact("The job's own setup has not been run for this shell.")
    terminal.expect_exact(f"({user.name}) ")
    terminal.sendeof()
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 0


def test_it_has_the_jobs_reserved_gpus_only_while_the_job_has_them(local_user):
    user, gpus = local_user, Gpus(local_user.home / "gpus", 3)
    own = {"jobyard_env": {**gpus.variables, "CUDA_VISIBLE_DEVICES": "1,2"}}
    own |= {"ansible_connection": "local", "jobyard_setup": "export CUDA_VISIBLE_DEVICES=1,2"}
    user.inventories.append(user.home / "inventory.json")
    user.inventories[0].write_text(json.dumps({"all": {"hosts": {"localhost": own}}}))
    user.jobyard("run", "-d", user.job(resources={"gpus": 1}, run=HOLD))
    found = variables_beside(user)
    assert (found["CUDA_VISIBLE_DEVICES"], found["CUDA_DEVICE_ORDER"]) == ("1", "PCI_BUS_ID")
    shell = user.on_terminal("shell", "job.yml")
    shell.expect_exact("so it ends when the job does")
    shell.sendline("echo open-$((1 + 1))")
    shell.expect_exact("open-2")
    user.finish()
    shell.expect_exact("The shell was stopped")
    user.jobyard("wait", "job.yml")
    assert variables_beside(user)["CUDA_VISIBLE_DEVICES"] == ""


@pytest.mark.slow
def test_a_point_of_a_sweep_has_to_be_chosen(user):
    user.jobyard(
        "run", "-d", user.job(target="pair", matrix={"LR": [1, 2]}, run=f'echo "$TEST_HOST" > host; {MARK}; {HOLD}')
    )
    refused = run_beside(user, "true")
    assert refused.returncode == 2 and b"Choose one, as in --point LR=1." in refused.stderr
    eventually(lambda: len(user.marked("ran")) == 2)
    found = variables_beside(user, "--point", "LR=2")
    assert (found["LR"], found["RANK"], found["TEST_HOST"]) == ("2", "0", "node02")
    assert Path(found["PWD"], "host").read_text() == "node02\n"
    user.finish()


@pytest.mark.slow
def test_the_oldest_python_serves_a_terminal_and_a_port(local_user):
    user = local_user
    own = {"ansible_connection": "local", "ansible_python_interpreter": str(built("python3.8/bin/python"))}
    user.inventories.append(user.home / "inventory.json")
    user.inventories[0].write_text(json.dumps({"all": {"hosts": {"localhost": own}}}))
    user.jobyard("run", "-d", user.job(run=access.SERVE))
    assert variables_beside(user)["RANK"] == "0"
    access.try_terminal(user)
    with access.forwarded(user) as (_, address):
        access.try_requests(address)
    user.finish()


@pytest.mark.slow
def test_commands_that_cannot_run_and_pipes_that_close(local_user):
    user = local_user
    job_dir = Path(user.record("run", user.job(run="true"))["job_dir"])
    missing = run_beside(user, "no-such-program")
    assert (missing.returncode, missing.stderr) == (127, b"no-such-program: No such file or directory\n")
    assert run_beside(user, "sh", "-c", "kill $$").returncode == 143
    assert run_beside(user, stdin=b"echo $JOB_NAME; exit 9").returncode == 9
    assert run_beside(user, "head", "-c", "1", stdin=access.AWKWARD).stdout == b"\n"
    options = {"cwd": user.folder, "env": user.environment, "stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    with subprocess.Popen(access.command_of(user, "yes"), **options) as endless:
        assert endless.stdout.readline() == b"y\n"
        endless.stdout.close()
        assert endless.wait() == 141
    assert b"There is no node 1; the last is 0." in run_beside(user, "true", options=["--node", 1]).stderr
    assert "Put -- before the command" in user.jobyard("shell", "job.yml", "ls", exits=2).stderr
    job_dir.rename(job_dir.with_name("moved"))
    assert b"its folder has been deleted" in run_beside(user, "true").stderr
    assert not job_dir.exists()


@pytest.mark.parametrize(("backend", "words"), [("yarn", ["shell"]), ("paddlecloud", ["forward", "6006"])])
def test_a_back_end_that_cannot_is_named(local_user, backend, words):
    inventory = local_user.home / "inventory.yml"
    inventory.write_text(f"all: {{hosts: {{far: {{ansible_connection: local, jobyard_backend: {backend}}}}}}}")
    refused = local_user.jobyard(words[0], "job", *words[1:], "-t", "far", "-i", inventory, exits=2)
    assert f"{words[0]} does not work with jobyard_backend: {backend}" in refused.stderr
