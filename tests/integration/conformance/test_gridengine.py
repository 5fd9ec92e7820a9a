"""What only Grid Engine has."""

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import Conflict, InvalidJob
from support.batch import only_on
from support.pipelines import steps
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
    job = {"run": "true", "gridengine": scheduler.held, "nodes": 2, "time": "90s"}
    number = login.submit(**job, resources={"cpus": 2, "memory": "3G", "gpus": 2})["native_id"]
    shown = " ".join(scheduler.run("qstat", "-j", number).split())
    assert "pairs range: 4" in shown
    assert all(each in shown for each in ("h_rt=120", "mem_free=1536M", "gpu=1"))
    with pytest.raises(Conflict, match="cannot raise the limit"):
        login.submit(**job | {"time": "1h"}, resources={"cpus": 2, "memory": "3G", "gpus": 2})
    login.cancel()
    refusals = {"no parallel environment": {"cpus": 3}, "for each of 2 slots": {"gpus": 1}, "auto": {"memory": "auto"}}
    with pytest.raises(InvalidJob, match="Use env"):
        login.submit(run="true", gridengine={"options": ["-v", "A=1"]})
    for words, resources in refusals.items():
        with pytest.raises(InvalidJob, match=words):
            login.submit(**job, resources=resources)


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
