"""The limit is Slurm's, and so is the word on whether a job's nodes are alive."""

import signal
import time

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import Conflict
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from support import promise
from support.programs import labels, write_programs
from support.target import ending, until
from support.waiting import eventually

HELD = f'echo >> "$MARKS/up"; {until("go")}'


def test_the_warning_goes_by_a_scripts_own_limit(login):
    write_programs(login.folder)
    script = "#!/bin/bash\n#SBATCH --time=10\necho $JOB_TIME_SEC\nsrun python3 listener.py task\n"
    login.submit_script(script, workdir=".", checkpoint={"before": "9m45s", "signal": "USR1"})
    assert (ending(login.wait()), labels(login.marked("heard"))) == (("failed", "timeout", 75), ["task"])
    assert login.output("script").startswith(b"15\n")


def test_a_limit_that_is_raised_in_slurm_moves_the_warning_and_the_end(login, slurm):
    run = f"trap 'echo warned' USR1; {HELD}"
    number = login.submit(run=run, time="15s", checkpoint={"before": "3s", "signal": "USR1"})["native_id"]
    login.await_marks("up")
    slurm.run("scontrol", "update", f"JobId={number}", "TimeLimit=10")
    time.sleep(18)
    login.mark("go")
    assert (login.wait()["state"], login.output()) == ("succeeded", b"")


def test_a_limit_that_is_lowered_in_slurm_brings_the_warning_forward(login, slurm):
    write_programs(login.folder)
    fields = {"time": "1h", "checkpoint": {"before": "55s", "signal": "USR1"}}
    number = login.submit(run="exec python3 listener.py rank", workdir=".", **fields)["native_id"]
    login.await_marks("up")
    slurm.run("scontrol", "update", f"JobId={number}", "TimeLimit=1")
    assert (login.wait()["exit_code"], labels(login.marked("heard"))) == (75, ["rank"])


def test_suspended_time_counts_neither_as_silence_nor_towards_the_limit(login, slurm):
    number = login.submit(run=f"{HELD}; sleep 2", nodes=2, time="30s")["native_id"]
    login.await_marks("up", 2)
    slurm.run("scontrol", "suspend", number)
    time.sleep(36)
    assert login.record()["state"] == "running"
    slurm.run("scontrol", "resume", number)
    login.mark("go")
    assert login.wait()["state"] == "succeeded"


def test_a_node_that_stalls_is_alive_while_slurm_vouches_for_it(login, witness):
    login.variables["jobyard_timeouts"] = {"silence": "2s"}
    login.submit(run=witness.held(before=promise.NOTE_SUPERVISOR), nodes=2)
    witness.await_starts(2)
    stalled = promise.supervisor_of(witness, 1)
    processes.send(stalled, signal.SIGSTOP)
    time.sleep(7)
    processes.send(stalled, signal.SIGCONT)
    witness.release()
    assert login.wait()["state"] == "succeeded"


def test_a_shorter_time_is_applied_to_the_job_and_its_spare(login, slurm):
    job = {"run": HELD, "retry": {"timeout": 1}}
    login.submit(**job, time="1h")
    login.await_marks("up")
    assert login.submit(**job, time="20m")["changed"]
    assert slurm.jobs(login.name, "%l") == ["20:00", "20:00"]
    assert not login.submit(**job, time="20m")["changed"]
    login.mark("go")
    assert (login.wait()["state"], login.record()["run_number"]) == ("succeeded", 1)


def test_a_longer_time_needs_an_administrator_or_further_attempts(login, slurm):
    number = login.submit(run=HELD, time="10m")["native_id"]
    login.await_marks("up")
    with pytest.raises(Conflict, match=r'(?s)- time: "10m".*\+ time: "20m".*Only an administrator'):
        login.submit(run=HELD, time="20m")
    assert (login.record()["state"], slurm.jobs(login.name, "%l")) == ("running", ["10:00"])

    ticket = login.lead(run=HELD, time="20m", retry={"timeout": 2})
    assert "Later attempts get the new limit" in ticket["notice"]
    eventually(lambda: slurm.jobs(login.name, "%l") == ["10:00", "20:00"])

    slurm.run("scontrol", "update", f"JobId={number}", "TimeLimit=20")
    assert not login.submit(run=HELD, time="20m", retry={"timeout": 2})["changed"]


def test_the_spares_limit_is_lowered_although_the_jobs_cannot_be_raised(login, slurm):
    login.submit(run=HELD, time="10m")
    login.await_marks("up")
    login.submit(run=HELD, time="30m", retry={"timeout": 1})
    eventually(lambda: slurm.jobs(login.name, "%l") == ["10:00", "30:00"])
    login.submit(run=HELD, time="20m", retry={"timeout": 1})
    assert slurm.jobs(login.name, "%l") == ["10:00", "20:00"]


def test_when_time_is_taken_back_the_scripts_own_limit_holds_for_further_attempts(login, slurm):
    script = f"#!/bin/bash\n#SBATCH --time=5\n{HELD}\n"
    login.submit_script(script, time="10m")
    login.await_marks("up")
    login.submit_script(script, retry={"timeout": 1})
    eventually(lambda: len(slurm.jobs(login.name)) == 2)
    assert slurm.jobs(login.name, "%l") == ["5:00", "5:00"]


def test_a_budget_that_is_added_to_an_active_run_is_used(login):
    run = f"{HELD}; [ $JOB_ATTEMPT = 2 ]"
    login.submit(run=run)
    login.await_marks("up")
    login.submit(run=run, retry={"error": 1})
    login.mark("go")
    assert (login.await_outcome()["state"], len(login.marked("up"))) == ("succeeded", 2)


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"resources": {"gpus": 2}}, "resources.gpus: 2"),
        ({"slurm": {"partition": "short"}}, 'slurm.partition: "short"'),
    ],
)
def test_another_change_is_a_conflict_that_shows_it_and_cancels_nothing(login, change, shown):
    login.submit(run=HELD, if_active="replace")
    with pytest.raises(Conflict, match=shown):
        login.submit(run=HELD, if_active="replace", **change)
    login.mark("go")
    assert (login.wait()["state"], login.record()["run_number"]) == ("succeeded", 1)
