"""`jobyard shell` and `jobyard forward` inside an allocation."""

import shlex

import pexpect
import pytest
from support import access
from support.access import run_beside, variables_beside
from support.user import HOLD, MARK
from support.waiting import eventually


def steps_on(slurm, node):
    """jobyard's, of that node alone."""
    steps = slurm.run("squeue", "--steps", "--noheader", "--format=%j@%N").split()
    return steps.count(f"jobyard@{node}")


def test_a_shell_and_a_port_are_inside_the_allocation_and_end_with_it(user, slurm):
    run = f'echo "$CUDA_VISIBLE_DEVICES" > "$MARKS/gpus-$RANK"; {access.SERVE}'
    job = user.job(target="slurm", nodes=2, resources={"gpus": 2}, setup="export BY_SETUP=yes", run=run)
    submitted = user.record("run", "-d", job)

    found = variables_beside(user, "--node", 1)
    eventually(lambda: user.marked("gpus-1"))
    assert (found["SLURM_JOB_ID"], found["SLURMD_NODENAME"]) == (submitted["native_id"], "n2")
    assert (found["RANK"], found["BY_SETUP"], found["PWD"]) == ("1", "yes", submitted["job_dir"])
    assert [found["CUDA_VISIBLE_DEVICES"]] == user.marked("gpus-1") == ["0,1"]
    access.try_terminal(user)
    access.try_pipes(user)
    access.try_dying(user)
    eventually(lambda: not steps_on(slurm, "n1"))

    shell = user.on_terminal("shell", job, "--node", 1)
    shell.expect_exact(f"({user.name}) ")
    with access.forwarded(user) as (command, address):
        assert (steps_on(slurm, "n1"), steps_on(slurm, "n2")) == (1, 1)
        access.try_requests(address)
        user.finish()
        assert command.wait() == 0
    shell.expect(pexpect.EOF)
    assert shell.wait() == 4 and f"{user.name} (run 1) ends" in shell.before
    assert user.record("wait", job)["state"] == "succeeded"

    found = variables_beside(user)
    assert (found["PWD"], found["CUDA_VISIBLE_DEVICES"]) == (submitted["job_dir"], "")
    assert not {"SLURM_JOB_ID", "BY_SETUP"} & found.keys()


@pytest.mark.slow
@pytest.mark.parametrize("gpus", ["--gres=gpu:2", "--gpus=4", "--gpus-per-task=2"])
def test_a_scripts_other_nodes_have_their_gpus_and_its_own_steps_still_start(user, gpus):
    script = f"#!/bin/bash\n#SBATCH -N2 -n2 {gpus}\n{HOLD}\nsrun printenv CUDA_VISIBLE_DEVICES > $MARKS/gpus\n"
    (user.folder / "job.slurm").write_text(script)
    job = user.job(target="slurm", slurm={"script": "job.slurm"})
    user.jobyard("run", "-d", job)
    found = variables_beside(user, "--node", 1)
    shell = user.on_terminal("shell", job)
    shell.expect_exact(f"({user.name}) ")
    user.finish()
    assert user.record("wait", job)["state"] == "succeeded"
    assert (found["SLURMD_NODENAME"], found["JOB_NAME"]) == ("n2", user.name)
    assert found["CUDA_VISIBLE_DEVICES"] and found["CUDA_VISIBLE_DEVICES"] in user.marked("gpus")
    shell.expect(pexpect.EOF)


@pytest.mark.slow
def test_a_shell_counts_neither_as_memory_nor_as_a_step_of_the_job(user, slurm):
    """A job that has no steps is not told of a preemption, so its success in the grace time stands."""
    job = user.job(target="slurm", slurm={"partition": "gentle"}, run=f"{MARK}; {HOLD}")
    number = user.record("run", "-d", job)["native_id"]
    hog = "import time; data = b'x' * (300 << 20); time.sleep(6)"
    assert run_beside(user, "python3", "-c", hog).returncode == 0
    slurm.preempt()
    eventually(lambda: slurm.shown(number).get("PreemptTime", "None") != "None")
    user.finish()
    record = user.record("wait", job)
    assert record["state"] == "succeeded" and record["usage"]["peak_memory_bytes"] < 100 << 20


@pytest.mark.slow
def test_a_shell_gets_no_checkpoint_warning(user):
    """The supervisor looks for handlers in the other steps only if the job has some."""
    run = "srun bash -c " + shlex.quote(f"trap 'echo yes > $MARKS/warned' USR1; {MARK}; {HOLD}")
    job = user.job(target="slurm", time="1h", checkpoint={"before": "1m", "signal": "USR1"}, run=run)
    user.jobyard("run", "-d", job)
    shell = user.on_terminal("shell", job)
    shell.expect_exact(f"({user.name}) ")
    listener = "import signal, sys; signal.signal(signal.SIGUSR1, lambda *_: sys.exit(9)); input('set'.upper())"
    shell.sendline(f"python3 -c {shlex.quote(listener)}; exit")
    shell.expect_exact("SET")
    eventually(lambda: user.marked("ran"))
    user.jobyard("run", "-d", job, "--set", "checkpoint.before=3599s")
    eventually(lambda: user.marked("warned"))
    shell.sendline()
    shell.expect(pexpect.EOF)
    assert shell.wait() == 0


@pytest.mark.slow
def test_a_point_of_a_sweep_is_its_own_allocation(user):
    user.jobyard("run", "-d", user.job(target="slurm", matrix={"LR": [1, 2]}, run=HOLD))
    found = variables_beside(user, "--point", "LR=2")
    assert (found["LR"], found["SLURM_ARRAY_TASK_ID"], found["PWD"]) == ("2", "1", found["JOB_DIR"])
