"""A requeue restarts the job, whoever has asked for it, and is its only successor."""

import pytest
from support import promise
from support.target import ending
from support.waiting import eventually

NOTE_RESTART = 'echo ${SLURM_RESTART_COUNT:-0} >> "$MARKS/ran"'
HANGS_ONCE = f'{NOTE_RESTART}; [ -n "$SLURM_RESTART_COUNT" ] || sleep 600'
# As Lightning and submitit do it, so that no script's text tells of it.
REQUEUES_ONCE = """\
import os, subprocess, sys, time
from pathlib import Path
print("restart", os.environ.get("SLURM_RESTART_COUNT", 0), flush=True)
if "SLURM_RESTART_COUNT" not in os.environ:
    ready = Path(os.environ["MARKS"], "ready")
    with ready.open("a") as file:
        file.write("x")
    if os.environ["SLURM_PROCID"] == "0":
        while len(ready.read_text()) < int(os.environ.get("SLURM_NTASKS", 1)):
            time.sleep(0.05)
        subprocess.run(["scontrol", "re" + "queue", os.environ["SLURM_JOB_ID"]], check=True)
    time.sleep(float(sys.argv[1]))
"""


@pytest.mark.parametrize(
    ("fields", "source"),
    [
        ({"slurm": {"script": "job.slurm"}}, "script"),
        ({"run": "python3 again.py 0", "retry": {"lost": 0}}, "0"),
        ({"run": "python3 again.py 60", "nodes": 2, "retry": {"lost": 0, "timeout": 2}}, "1"),
    ],
    ids=["under srun", "exits at once", "a gang with a spare"],
)
def test_a_program_may_requeue_its_job(login, slurm, fields, source):
    (login.folder / "again.py").write_text(REQUEUES_ONCE)
    (login.folder / "job.slurm").write_text("#!/bin/bash\nsrun python3 again.py 60\n")
    number = login.submit(workdir=".", **fields)["native_id"]
    eventually(lambda: login.stored().attempt(1).has("outcome"))
    assert login.record()["state"] in ("running", "pending")
    slurm.restart(number)
    record = login.await_outcome()
    assert (record["state"], record["native_id"], record["attempt"]) == ("succeeded", number, 2)
    assert login.output(source).startswith(b"restart 0\n")
    assert login.output(source, attempt=2) == b"restart 1\n"
    assert slurm.jobs(login.name, "%T").count("COMPLETED") == 1


@pytest.mark.parametrize(
    ("fields", "node"), [({}, 0), ({"slurm": {"requeue": True}, "nodes": 2}, 1), ({"retry": {"lost": 1}}, 0)], ids=str
)
def test_after_a_lost_node_slurm_restarts_the_job(login, slurm, fields, node):
    nodes = fields.get("nodes", 1)
    number = login.submit(run=HANGS_ONCE, **fields)["native_id"]
    login.await_marks("ran", nodes)
    slurm.fail_node(login.record()["hosts"][node])
    slurm.restart(number)
    record = login.await_outcome()
    # If the first node happens to register while it is down, Slurm kills the job without a word.
    causes = ["one of its nodes failed"] if node else ["one of its nodes failed", "Slurm requeued it"]
    assert [attempt["message"] for attempt in record["attempts"]] in [[cause, ""] for cause in causes]
    assert login.marked("ran") == ["0"] * nodes + ["1"] * nodes
    assert slurm.jobs(login.name, "%T").count("COMPLETED") == 1


@pytest.mark.parametrize("event", ["lost node", "preemption"])
@pytest.mark.parametrize("bound", [0, 1])
def test_a_written_bound_ends_the_restarts(login, slurm, event, bound):
    run = f"{NOTE_RESTART}; sleep 600"
    number = login.submit(run=run, retry={"lost": bound}, slurm={"partition": "again"})["native_id"]
    for restart in range(bound + 1):
        if restart:
            slurm.restart(number)
        login.await_marks("ran", restart + 1)
        slurm.preempt() if event == "preemption" else slurm.fail_node(slurm.shown(number)["BatchHost"])
    assert ending(login.await_outcome())[:2] == ("failed", "lost")
    assert len(login.marked("ran")) == bound + 1


def test_a_written_bound_holds_although_slurms_remarks_are_thrown_away(login, slurm):
    script = f"#!/bin/bash\n#SBATCH -N 2 -o /dev/null\n{NOTE_RESTART}; sleep 600\n"
    login.submit_script(script, retry={"lost": 0})
    login.await_marks("ran")
    slurm.run("scontrol", "update", "NodeName=n2", "State=DOWN", "Reason=test")
    eventually(lambda: login.stored().attempt(1).has("outcome"))
    assert login.stored().attempt(1).read("outcome")["message"] == "one of its nodes failed"
    assert (login.await_outcome()["reason"], login.marked("ran")) == ("lost", ["0"])


@pytest.mark.parametrize("has_spare", [True, False])
def test_scancel_of_a_job_that_waits_for_its_restart_ends_the_run(login, slurm, has_spare):
    run = f"{NOTE_RESTART}; [ $JOB_ATTEMPT = 2 ] || sleep 600"
    number = login.submit(run=run, retry={"timeout": int(has_spare)})["native_id"]
    login.await_marks("ran")
    slurm.run("scontrol", "requeue", number)
    eventually(lambda: slurm.shown(number)["JobState"] == "PENDING")
    assert f"as job {number} " in login.record()["message"]
    slurm.run("scancel", number)
    record = login.await_outcome() if has_spare else login.wait()
    assert (record["state"], login.marked("ran")) == ("cancelled", ["0"])


def test_a_preempted_job_is_restarted_without_a_bound(login, slurm):
    number = login.submit(run=HANGS_ONCE, slurm={"partition": "again"})["native_id"]
    login.await_marks("ran")
    slurm.preempt()
    slurm.restart(number)
    assert (login.await_outcome()["state"], login.marked("ran")) == ("succeeded", ["0", "1"])


def test_a_program_that_saves_and_leaves_in_the_grace_time_is_restarted_too(login, slurm):
    run = f"trap 'exit 0' TERM; {{ {HANGS_ONCE}; }} & wait"
    number = login.submit(run=run, slurm={"partition": "later"})["native_id"]
    login.await_marks("ran")
    slurm.preempt()
    slurm.restart(number)
    record = login.await_outcome()
    assert ([attempt["message"] for attempt in record["attempts"]], login.marked("ran")) == (
        ["it was preempted", ""],
        ["0", "1"],
    )


def test_a_restart_waits_for_what_still_runs_on_a_node_that_slurm_has_given_up(login, slurm, witness):
    number = login.submit(run=promise.hangs_once(witness))["native_id"]
    witness.await_starts()
    (node,) = login.record()["hosts"]
    with slurm.without_node(node):
        slurm.restart(number)
        eventually(witness.ends)
        assert login.wait()["state"] == "succeeded"
    witness.check(starts=2, ends=1)


@pytest.mark.slow
def test_a_script_may_answer_its_time_limit_with_a_requeue(login, slurm):
    script = f"""#!/bin/bash
#SBATCH --time=1
trap 'sleep 2; scontrol requeue $SLURM_JOB_ID; exit' TERM
{{ {HANGS_ONCE}; }} &
wait $! || sleep 5  # Slurm's TERM may reach the child before the script.
"""
    number = login.submit_script(script)["native_id"]
    eventually(lambda: login.stored().attempt(1).has("outcome"), timeout=200)
    slurm.restart(number)
    assert (login.await_outcome()["state"], login.marked("ran")) == ("succeeded", ["0", "1"])
