"""Slurm's signals and its grace, and the checkpoint warning."""

import os
import time
from signal import SIGCONT, SIGSTOP

import pytest
from support.checkpoint import warn_when_up
from support.programs import labels, write_programs
from support.slurm import faulty
from support.target import ending, until
from support.waiting import eventually


@pytest.fixture(autouse=True)
def programs(login):
    write_programs(login.folder)


@pytest.mark.parametrize("by", ["scancel", "cancel"])
def test_a_long_save_has_the_sites_grace_and_one_term(login, slurm, by):
    stem, jobs = login.name, {}
    for kind, fields in {"one": {}, "two": {"nodes": 2}}.items():
        login.name = f"{stem}-{kind}"
        jobs[login.name] = login.submit(run=f"python3 saver.py {kind}$RANK 10", workdir=".", **fields)
    login.name = f"{stem}-script"
    jobs[login.name] = login.submit_script("#!/bin/bash\nsrun python3 saver.py task 10\n", workdir=".")
    login.await_marks("up", 4)
    if by == "scancel":
        slurm.run("scancel", *(record["native_id"] for record in jobs.values()))
    for login.name in jobs:
        assert (login.wait() if by == "scancel" else login.cancel()[0])["state"] == "cancelled"
    assert labels(login.marked("terms")) == labels(login.marked("saved")) == ["one0", "task", "two0", "two1"]


def test_at_jobyards_limit_the_tasks_of_srun_get_term_and_time_to_save(login):
    script = "#!/bin/bash\n#SBATCH -N 2 --time=5\nsrun bash -c 'exec python3 saver.py $SLURMD_NODENAME 7'\n"
    login.submit_script(script, workdir=".", time="12s")
    assert login.wait()["reason"] == "timeout"
    assert labels(login.marked("terms")) == labels(login.marked("saved")) == ["n1", "n2"]


@pytest.mark.cluster(EXTRA_CONF="KillWait=45")
@pytest.mark.slow
def test_a_longer_grace_of_the_site_is_jobyards_too(login):
    login.submit(run="python3 saver.py rank 35", workdir=".", time="5s")
    assert (login.wait()["reason"], login.marked("saved")) == ("timeout", ["rank"])


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("signal", ["USR1@115", "B:USR1@115"])
def test_the_signal_that_slurm_is_asked_for_reaches_each_rank_once(login, slurm, nodes, signal):
    run = "python3 listener.py $RANK"
    number = login.submit(run=run, workdir=".", nodes=nodes, time="1h", slurm={"signal": signal})["native_id"]
    login.await_marks("up", nodes)
    slurm.run("scontrol", "update", f"JobId={number}", "TimeLimit=2")
    assert ending(login.wait()) == ("failed", "timeout", 75)
    assert labels(login.marked("heard")) == list("01")[:nodes]


def test_the_shell_of_run_outlives_the_signal_that_slurm_is_asked_for(login, slurm):
    run = 'python3 listener.py $RANK || echo $? >> "$MARKS/ended"'
    number = login.submit(run=run, workdir=".", nodes=2, time="1h", slurm={"signal": "USR1@60"})["native_id"]
    login.await_marks("up", 2)
    slurm.run("scancel", "--signal=USR1", number)
    assert (login.wait()["state"], login.marked("ended")) == ("succeeded", ["75", "75"])


@pytest.mark.parametrize(("nodes", "flag"), [(1, "--batch"), (1, "--full"), (2, "--batch"), (2, "--full")])
def test_a_signal_of_scancel_reaches_each_rank_once(login, slurm, nodes, flag):
    # Without cgroups, Slurm signals a shell in a step along with its children.
    run = "python3 listener.py $RANK" + ("" if (nodes, flag) == (2, "--full") else "; :")
    number = login.submit(run=run, workdir=".", nodes=nodes)["native_id"]
    login.await_marks("up", nodes)
    slurm.run("scancel", flag, "--signal=USR1", number)
    assert ending(login.wait()) == ("failed", "timeout", 75)
    assert labels(login.marked("heard")) == list("01")[:nodes]


@pytest.mark.parametrize(("flag", "heard"), [("--batch", ["script"]), ("--full", ["child", "script"])])
def test_a_script_gets_a_signal_alone_or_with_its_children(login, slurm, flag, heard):
    script = """#!/bin/bash
trap 'echo script >> "$MARKS/heard"' USR1
python3 listener.py child &
wait; sleep 1
"""
    number = login.submit_script(script, workdir=".")["native_id"]
    login.await_marks("up")
    slurm.run("scancel", flag, "--signal=USR1", number)
    assert (login.wait()["state"], labels(login.marked("heard"))) == ("succeeded", heard)


def test_a_signal_that_is_repeated_at_once_arrives_each_time(login, slurm):
    script = f'#!/bin/bash\ntrap \'echo >> "$MARKS/heard"\' USR1\necho >> "$MARKS/up"\n{until("go")}\n'
    number = login.submit_script(script)["native_id"]
    login.await_marks("up")
    for count in (1, 2, 3):
        slurm.run("scancel", "--batch", "--signal=USR1", number)
        login.await_marks("heard", count)
    login.mark("go")
    assert (login.wait()["state"], len(login.marked("heard"))) == ("succeeded", 3)


def test_a_term_that_is_only_a_warning_ends_nothing(login, slurm):
    script = f'#!/bin/bash\ntrap \'echo >> "$MARKS/warned"\' TERM\necho >> "$MARKS/up"\n{until("go")}\n'
    number = login.submit_script(script)["native_id"]
    login.await_marks("up")
    slurm.run("scancel", "--batch", "--signal=TERM", number)
    login.await_marks("warned")
    login.mark("go")
    assert (login.wait()["state"], len(login.marked("warned"))) == ("succeeded", 1)


@pytest.mark.parametrize("nodes", [1, 2])
def test_the_start_of_the_grace_time_reaches_each_rank(login, slurm, nodes):
    login.submit(run="exec python3 saver.py $RANK 3", workdir=".", nodes=nodes, slurm={"partition": "gentle"})
    login.await_marks("up", nodes)
    slurm.preempt()
    assert login.wait()["message"] == "it was preempted"
    assert labels(login.marked("terms")) == labels(login.marked("saved")) == list("01")[:nodes]


def test_a_step_that_leaves_while_slurm_is_still_announcing_the_preemption_has_not_succeeded(login, slurm):
    step = """bash -c 'trap "exit 0" TERM; echo >> "$MARKS/up"; sleep 600 & wait'"""
    login.submit_script(f"#!/bin/bash\n#SBATCH -N 2 -p gentle\nsrun -N 1 -n 1 -w n1 {step}\n")
    login.await_marks("up")
    slow_node = int((slurm.path / "run/slurmd-n2.pid").read_text())
    os.kill(slow_node, SIGSTOP)  # Until it answers, or for MessageTimeout, the job shows as SIGNALING.
    try:
        slurm.preempt()
        eventually(lambda: login.stored().has("outcome"))
    finally:
        os.kill(slow_node, SIGCONT)
    assert login.record()["message"] == "it was preempted"


def test_a_script_that_finishes_its_work_in_the_grace_time_has_succeeded(login, slurm):
    script = f'#!/bin/bash\n#SBATCH -p gentle\necho >> "$MARKS/up"\n{until("go")}\n'
    number = login.submit_script(script)["native_id"]
    login.await_marks("up")
    slurm.preempt()
    eventually(lambda: slurm.shown(number)["PreemptTime"] != "None" and slurm.jobs(login.name, "%T") == ["RUNNING"])
    login.mark("go")
    assert login.wait()["state"] == "succeeded"


@pytest.mark.parametrize("export", ["ALL", "NONE"])
@pytest.mark.parametrize("nodes", [1, 2])
def test_the_warning_and_the_jobs_variables_reach_the_tasks_of_srun(login, nodes, export):
    script = f"""#!/bin/bash
#SBATCH -N {nodes} --export={export} --gpus={nodes}
srun /usr/bin/env -u JOBYARD_RUN /usr/bin/python3 listener.py task {login.marks}
"""
    warn_when_up(login, nodes, script, workdir=".", env={"FOO": "bar"})
    assert ending(login.wait()) == ("failed", "timeout", 75)
    assert (login.marked("up"), labels(login.marked("heard"))) == (["task bar"] * nodes, ["task"] * nodes)
    assert b"unheard" not in login.output("jobyard")


def test_the_warning_reaches_each_component_of_a_heterogeneous_job(login):
    script = """#!/bin/bash
#SBATCH -n 1 -w n1
#SBATCH hetjob
#SBATCH -n 2 -w n2
srun python3 listener.py first : python3 listener.py second
"""
    warn_when_up(login, 3, script, workdir=".")
    assert (login.wait()["exit_code"], labels(login.marked("heard"))) == (75, ["first", "second", "second"])


def test_the_first_node_waits_with_the_warning_until_the_others_can_send_it(login, tmp_path):
    held_back = f'[[ "$*" != *slurm-warn* ]] || {{ touch "$MARKS/asked"; {until("go")}; }}; exec $REAL "$@"'
    login.variables["jobyard_env"]["PATH"] = faulty(tmp_path / "bin", "srun", held_back)
    warn_when_up(login, 2, "#!/bin/bash\n#SBATCH -N 2\nsrun python3 listener.py task\n", workdir=".")
    eventually((login.marks / "asked").exists)
    time.sleep(1)
    assert login.marked("heard") == []
    login.mark("go")
    assert (login.wait()["exit_code"], labels(login.marked("heard"))) == (75, ["task", "task"])


def test_the_warning_spares_a_job_that_this_one_has_submitted(login, slurm):
    script = "#!/bin/bash\nsbatch --wrap='srun python3 listener.py other'\nsrun python3 listener.py own\n"
    warn_when_up(login, 2, script, workdir=".")
    assert (login.wait()["exit_code"], labels(login.marked("heard"))) == (75, ["own"])


def test_the_log_says_on_which_node_nobody_handles_the_warning(login):
    run = f"[ $RANK = 1 ] || exec python3 listener.py 0; {until('heard')}"
    warn_when_up(login, 1, run=run, workdir=".", nodes=2)
    assert login.wait()["reason"] == "timeout"
    assert login.output("jobyard") == b"No process on n2 handles USR1, so the checkpoint warning went unheard.\n"
