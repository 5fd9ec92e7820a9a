"""What only Grid Engine has."""

import os
import re
import signal

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import Conflict, InvalidJob, Unreachable
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from support.batch import only_on
from support.pipelines import steps
from support.promise import NOTE_SUPERVISOR, kill_at_once, supervisor_of
from support.target import ending, until
from support.waiting import eventually

pytestmark = only_on("gridengine")
SCRIPT = """\
#$ -S /bin/bash
#$ -N align -cwd -j y
#$ -o logs/task-$TASK_ID.out
#$ -pe fill 3 -v WORD=typed
#$ -t 1-3:2
echo "$1 $WORD $SGE_TASK_ID $NSLOTS ${BASH_VERSION:+bash}"
#$ -l h_rt=0:05:00
"""


def test_an_existing_script_runs_as_under_qsub(login, monkeypatch):
    monkeypatch.setenv("WORD", "inherited")
    job_dir = login.submit_script(SCRIPT, args=["a b"])["job_dir"]
    record = login.await_outcome()
    assert (record["state"], [each["params"] for each in record["points"]]) == (
        "succeeded",
        [{"SGE_TASK_ID": "1"}, {"SGE_TASK_ID": "3"}],
    )
    for task in (1, 3):
        assert (login.path / job_dir / f"logs/task-{task}.out").read_text() == f"a b typed {task} 3 bash\n"


def test_resources_are_divided_among_a_nodes_slots(login, scheduler):
    job = {"run": "true", "nodes": 2, "time": "90s"}
    job["gridengine"] = {**scheduler.held, "memory_resource": "h_vmem"}
    number = login.submit(**job, resources={"cpus": 2, "memory": "3G", "gpus": 2})["native_id"]
    shown = " ".join(scheduler.run("qstat", "-j", number).split())
    assert "pairs range: 4" in shown
    assert all(each in shown for each in ("h_rt=120", "h_vmem=1536M", "gpu=1"))
    with pytest.raises(Conflict, match="cannot raise the limit"):
        login.submit(**job | {"time": "1h"}, resources={"cpus": 2, "memory": "3G", "gpus": 2})
    login.cancel()
    refusals = {"no parallel environment": {"cpus": 3}, "for each of 2 slots": {"gpus": 1}, "auto": {"memory": "auto"}}
    with pytest.raises(InvalidJob, match="Use env"):
        login.submit(run="true", gridengine={"options": ["-v", "A=1"]})
    for words, resources in refusals.items():
        with pytest.raises(InvalidJob, match=words):
            login.submit(**job, resources=resources)


@pytest.mark.parametrize("option", ["-spl", "-sp"])
def test_a_qmaster_that_stops_between_two_questions_has_refused_nothing(login, option):
    is_down = f'{{ [ "$1" = {option} ] && touch {login.marks}/down; [ -e {login.marks}/down ]; }}'
    login.stand_in("qconf", f'{is_down} || exec $REAL "$@"; echo "unable to send message to qmaster" >&2; exit 1')
    with pytest.raises(Unreachable, match="Grid Engine does not answer"):
        login.submit(run="true", nodes=2)


def test_memory_is_asked_for_where_hosts_only_measure_it(login, scheduler):
    assert re.search(r"^mem_free +mf +MEMORY +<= +YES +NO ", scheduler.run("qconf", "-sc"), re.MULTILINE)
    with pytest.raises(InvalidJob, match="no suitable queues"):
        login.submit(run="true", resources={"memory": "9000G"})
    run = 'qstat -j "$JOB_ID" | grep resource_list'
    job = {"resources": {"memory": "100M", "cpus": 2}, "gridengine": {"resources": {"mem_used": "9000G"}}}
    assert login.run(run=run, **job)["state"] == "succeeded"
    assert b"mem_free=100M" in login.output()


def test_a_parallel_environment_that_the_queue_lacks_is_passed_over(login, scheduler):
    job = {"run": "true", "resources": {"cpus": 2}, "gridengine": {**scheduler.held, "queue": "short"}}
    scheduler.run("qconf", "-dattr", "queue", "pe_list", "pairs", "short")
    try:
        number = login.submit(**job)["native_id"]
    finally:
        scheduler.run("qconf", "-aattr", "queue", "pe_list", "pairs", "short")
    assert "smp range: 2" in " ".join(scheduler.run("qstat", "-j", number).split())


def test_a_script_waits_for_a_job_by_its_number_and_is_refused_a_name(login, scheduler):
    first, second = steps(login, "first", "second")
    number = first.submit_script("#!/bin/sh\n#$ -N align -h\ntrue\n")["native_id"]
    with pytest.raises(InvalidJob, match=r"-hold_jid align would not wait.*Use after"):
        second.submit_script("#!/bin/sh\n#$ -hold_jid align\ntrue\n")
    waiting = second.submit_script(f"#!/bin/sh\n#$ -hold_jid {number}\ntrue\n")["native_id"]
    assert f"jid_predecessor_list: {number}" in " ".join(scheduler.run("qstat", "-j", waiting).split())


def test_a_dollar_is_text_in_chdir_and_a_variable_in_a_scripts_wd(login):
    plain, script = steps(login, "plain", "script")
    folder = login.marks / "$HOME"
    login.as_user(folder.mkdir)
    with pytest.raises(InvalidJob, match=r"would replace \$HOME"):
        script.submit_script("#!/bin/sh\npwd\n", chdir=str(folder))
    plain.submit(run="pwd", chdir=str(folder))
    login.variables["jobyard_env"]["USER"] = "researcher"
    script.submit_script(f"#!/bin/sh\n#$ -wd {login.marks}/$USER\npwd\n")
    assert [job.wait()["state"] for job in (plain, script)] == ["succeeded"] * 2
    assert plain.output().decode() == f"{folder}\n"
    assert script.output("script", number=2).decode() == f"{login.marks}/researcher\n"


@pytest.fixture
def nodes_may_not_ask(scheduler):
    for option in ("-ds", "-dh"):
        scheduler.run("qconf", option, "n1,n2")
    yield
    for option in ("-as", "-ah"):
        scheduler.run("qconf", option, "n1,n2")


@pytest.mark.parametrize("nodes", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_qdel_is_a_cancel_where_nodes_may_not_ask(login, scheduler, nodes_may_not_ask, nodes):
    number = login.submit(run='echo >> "$MARKS/up"; sleep 600', nodes=nodes, retry={"lost": 3})["native_id"]
    login.await_marks("up", nodes)
    scheduler.cancel(number)
    record = login.await_outcome()
    assert (record["state"], record["message"]) == ("cancelled", "cancelled in Grid Engine")


@pytest.mark.slow
def test_a_queues_limit_is_no_cancel_where_nodes_may_not_ask(login, scheduler, nodes_may_not_ask):
    scheduler.run("qconf", "-mattr", "queue", "h_rt", "0:0:20", "short")
    try:
        record = login.run(run="sleep 600", gridengine={"queue": "short"})
    finally:
        scheduler.run("qconf", "-mattr", "queue", "h_rt", "0:10:0", "short")
    assert (record["reason"], record["message"]) == ("timeout", "reached Grid Engine's time limit")


def test_a_job_that_is_in_error_or_on_too_few_hosts_ends_with_the_reason(login, scheduler):
    in_error, crowded = steps(login, "eqw", "crowded")
    in_error.submit_script("#!/bin/sh\n#$ -o /no/$JOB_ID/out\ntrue\n")
    crowded.submit(run='echo >> "$MARKS/ran"', nodes=2, gridengine={"pe": "fill"})
    assert "can't open output file" in in_error.wait()["message"]
    assert crowded.wait()["message"] == "Grid Engine gave it 1 node(s), and not 2, so nothing ran"
    assert (ending(in_error.record())[:2], login.marked("ran")) == (("failed", "error"), [])
    eventually(lambda: not scheduler.live(in_error.name))


def test_a_run_goes_on_through_h_rt_even_where_nodes_may_not_submit(login, scheduler):
    login.stand_in("qsub", '[ "$(hostname)" = head ] || { echo "denied: no submit host" >&2; exit 1; }; $REAL "$@"')
    run = """trap 'echo saved; exit 0' TERM; [ $JOB_ATTEMPT = 2 ] || { sleep 600 & wait; }"""
    number = login.submit(run=run, retry={"timeout": 1}, gridengine={"resources": {"h_rt": "20"}})["native_id"]
    record = login.await_outcome()
    assert [each["message"] for each in record["attempts"]] == ["reached Grid Engine's time limit", ""]
    assert (record["state"], record["native_id"], login.output()) == ("succeeded", number, b"saved\n")


def test_qdel_of_a_gang_gives_term_and_is_no_loss(login, scheduler):
    login.variables["jobyard_timeouts"] = {"stop": "30s"}
    run = """trap 'echo >> "$MARKS/saved"; exit 0' TERM; echo >> "$MARKS/up"; sleep 600 & wait"""
    number = login.submit(run=run, nodes=2, retry={"lost": 3})["native_id"]
    login.await_marks("up", 2)
    scheduler.cancel(number)
    record = login.await_outcome()
    assert (record["message"], len(login.marked("saved"))) == ("cancelled in Grid Engine", 2)


def test_the_notice_of_a_suspension_kills_nothing_and_makes_no_success(login, scheduler):
    plain, saving = steps(login, "plain", "saving")
    numbers = [
        plain.submit(run=f'echo >> "$MARKS/up"; {until("go")}', nodes=2)["native_id"],
        saving.submit(
            run="""trap 'exit 0' USR1; echo >> "$MARKS/up"; sleep 600 & wait""",
            time="1h",
            checkpoint={"before": "1m", "signal": "USR1"},
        )["native_id"],
    ]
    login.await_marks("up", 3)
    scheduler.run("qmod", "-sj", *numbers)
    assert ending(saving.wait())[:2] == ("failed", "timeout")
    login.mark("go")
    assert plain.wait()["state"] == "succeeded"


@pytest.mark.parametrize("which", ["outer", "both"])
def test_the_job_outlasts_a_killed_supervisor_until_the_other_node_has_stopped_its_ranks(login, witness, which):
    """Grid Engine's own kill would give no grace, and miss a process that is being forked."""
    save = """trap 'sleep 0.5; touch "$witness/saved-$RANK"; exit' TERM"""
    login.variables["jobyard_timeouts"] = {"stop": "20s"}
    login.submit(run=witness.held(before=f"{save}; {NOTE_SUPERVISOR}"), nodes=2, retry={"lost": 0})
    supervisor_of(witness, 1)
    kill_at_once(supervisor_of(witness, 0, which))
    assert ending(login.wait())[:2] == ("failed", "lost")
    assert (witness.path / "saved-1").exists()


def test_a_term_for_the_jobs_first_process_alone_stops_the_program(login, witness):
    save = """trap 'touch "$witness/saved"; exit' TERM"""
    login.submit(run=witness.held(before=f"{save}; {NOTE_SUPERVISOR}"), retry={"lost": 0})
    (outer,) = supervisor_of(witness, 0, "outer")
    os.kill(int(processes.stat(outer)[1]), signal.SIGTERM)
    assert ending(login.wait())[:2] == ("failed", "lost")
    assert (witness.path / "saved").exists()
