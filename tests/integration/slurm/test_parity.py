"""Each case runs under plain sbatch and under jobyard at once. What may differ is read from the manual."""

import time

import pytest
from support.parity import Pair

GANG = {"nodes": 2, "procs": 2, "resources": {"cpus": 4}}
GANG_OPTIONS = "-N 2 --ntasks-per-node=2 --cpus-per-task=2"


@pytest.fixture(autouse=True)
def with_profile(login):
    login.logs_in = True


def script(options, body):
    return f"#!/bin/bash\n#SBATCH {options}\n{body}\n"


def staying(login, options, slurm=None, linger="1"):
    """A script and a gang, of four processes each, that are running. After a TERM they linger for so many seconds."""
    text = script(f"{GANG_OPTIONS} {options}", f"trap : TERM\nsrun PROBE {linger}")
    job = {"run": f"PROBE {linger}", "slurm": slurm or {}, **GANG}
    pairs = [Pair(login, "script", text), Pair(login, "gang", text, job)]
    for side in sides(pairs):
        side.await_starts(4)
    return pairs


def sides(pairs):
    return [side for pair in pairs for side in pair.sides]


def numbers(pairs):
    return ",".join(side.number for side in sides(pairs))


@pytest.mark.parametrize(
    ("options", "body", "state"),
    [
        ("-w n1", "PROBE; echo out; echo err >&2", "COMPLETED"),
        ("-w n1 -o out -e err --mem=1G --time=5", "module load tool; PROBE; echo out; echo err >&2; exit 3", "FAILED"),
        (f"{GANG_OPTIONS} --gpus-per-task=1 --mem-per-cpu=200", "srun PROBE", "COMPLETED"),
        ("-N 2 --export=NONE", "srun PROBE", "COMPLETED"),
        ("-w n1 --array=1-3 -o out-%a", "PROBE; echo $SLURM_ARRAY_TASK_ID", "COMPLETED"),
        ("-w n1\n#PBS -W umask=077 -l walltime=00:10:00,mem=1gb", "PROBE", "COMPLETED"),
    ],
    ids=["plain", "a module and a failure", "tasks with GPUs", "no exports", "an array", "PBS lines"],
)
def test_a_script(login, options, body, state):
    Pair(login, "script", script(options, body)).check(state)


def test_a_command_on_one_node(login):
    job = {"run": "PROBE; exit 3", "resources": {"cpus": 2, "gpus": 1, "memory": "1G"}, "slurm": {"nodelist": "n1"}}
    Pair(login, "run", script("-w n1 -c 2 --gres=gpu:1 --mem=1G", "PROBE; exit 3"), job).check("FAILED")


def test_a_gang_is_like_the_tasks_of_srun(login):
    job = {"run": "PROBE", "slurm": {"gpus": 4}, **GANG}
    Pair(login, "gang", script(f"{GANG_OPTIONS} --gpus=4", "srun PROBE"), job).check("COMPLETED")


def test_scancel_gives_term_and_the_same_grace(login, slurm):
    pairs = staying(login, "", linger="inf")
    slurm.run("scancel", *numbers(pairs).split(","))
    for pair in pairs:
        pair.check("CANCELLED", ["SIGTERM"])


@pytest.mark.slow
def test_a_signal_before_the_limit_and_the_limit(login, slurm):
    pairs = staying(login, "--time=10 --signal=USR1@45", {"time": "10", "signal": "USR1@45"})
    # Slurm looks every 30 s, and signals that much early. Were it due at once, a look could fall between two updates.
    slurm.run("scontrol", "update", f"JobId={numbers(pairs)}", "EndTime=now+80")
    for pair in pairs:
        pair.check("TIMEOUT", ["SIGUSR1", "SIGTERM"])


def test_a_preemption_with_a_grace_time(login, slurm):
    pairs = staying(login, "-p grace", {"partition": "grace"}, linger="inf")
    slurm.preempt()
    for pair in pairs:
        pair.check("PREEMPTED", ["SIGTERM", "SIGTERM"])


@pytest.mark.parametrize("event", ["requeue", "lost node", "preemption"])
def test_a_restart(login, slurm, event):
    pairs = staying(login, "-p again", {"partition": "again"})
    if event == "requeue":
        slurm.run("scontrol", "requeue", numbers(pairs))
    elif event == "lost node":
        slurm.fail_node("n2")
    else:
        slurm.preempt()
    for side in sides(pairs):
        slurm.restart(side.number)
    for side in sides(pairs):
        side.await_starts(8)
    for side in sides(pairs):
        side.release()
    for pair in pairs:
        pair.check("COMPLETED")
        assert pair.plain.ending()[0][1] == "1"


def test_a_signal_by_hand_and_a_suspension(login, slurm):
    pairs = staying(login, "")
    slurm.run("scancel", "--signal=USR2", *numbers(pairs).split(","))
    for side in sides(pairs):
        side.await_signals()
    slurm.run("scontrol", "suspend", numbers(pairs))
    time.sleep(5)
    slurm.run("scontrol", "resume", numbers(pairs))
    resumed_at = time.time()
    for side in sides(pairs):
        side.await_life(resumed_at)
    for side in sides(pairs):
        side.release()
    for pair in pairs:
        pair.check("COMPLETED", ["SIGUSR2"])
