import pytest
from support.hooks import TELL, told
from support.target import until
from support.waiting import eventually

# It takes a moment, as a request would, so that a job which does not wait for it loses it.
HOOKS = {"on_end": f"sleep 1; {TELL}"}
# Slurm's TERM misses a process that is only just being started.
SLEEPS = 'echo >> "$MARKS/up"; exec sleep 600'


def test_the_batch_job_runs_it_with_its_secrets_after_scancel(login, slurm):
    hooks = {"on_end": f'[ "$URL" = s3cret ]; {HOOKS["on_end"]}'}
    job_id = login.submit(run=SLEEPS, hooks=hooks, secrets=["URL"], secret_values={"URL": "s3cret"})["native_id"]
    login.await_marks("up", 1)
    slurm.as_user("scancel", job_id)
    assert told(login) == ["cancelled,,"]


def test_a_rank_that_starts_after_slurms_term_gets_its_own_and_leaves_time_for_the_hook(login, slurm):
    setup = """trap 'sleep 0.3 || true; is_told=1' TERM; echo >> "$MARKS/setup"
    until [ -n "${is_told-}" ]; do sleep 0.1 || true; done"""
    job_id = login.submit(setup=setup, run=SLEEPS, hooks=HOOKS)["native_id"]
    login.await_marks("setup", 1)
    slurm.as_user("scancel", job_id)
    assert told(login) == ["cancelled,,"]


def test_a_job_that_never_left_the_queue_has_it_run_by_the_next_reader(login, slurm):
    slurm.as_user("scancel", login.submit(run="true", hooks=HOOKS, slurm={"begin": "now+1hour"})["native_id"])
    assert login.wait()["state"] == "cancelled"
    assert told(login) == ["cancelled,,"]


def test_a_failed_job_runs_its_successors_too(login):
    first = login.name
    login.submit(run=f"{until('go')}; false")
    login.name = f"{first}-next"
    login.submit(run="true", after=[first], hooks=HOOKS)
    login.mark("go")
    assert told(login) == ["failed,dependency,"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"run": "true", "nodes": 2}, "succeeded,,0"),
        ({"run": "exit 7", "retry": {"error": 1}}, "failed,error,7"),
        ({"run": "true", "matrix": {"N": [1, 2, 3, 4]}}, "succeeded,,0"),
    ],
    ids=["gang", "retries", "sweep"],
)
def test_it_runs_once_for_a_run(login, fields, expected):
    login.submit(hooks=HOOKS, **fields)
    told(login)
    login.await_outcome()
    assert login.marked("ended") == [expected]


@pytest.mark.slow
def test_it_outlives_the_term_at_slurms_own_limit(login, slurm):
    job_id = login.submit(run="true", hooks={"on_end": f'touch "$MARKS/began"; {until("go")}; {TELL}'})["native_id"]
    eventually((login.marks / "began").exists)
    slurm.run("scontrol", "update", f"JobId={job_id}", "EndTime=now+2")
    eventually(lambda: slurm.shown(job_id)["Reason"] == "TimeLimit")
    eventually(lambda: "DUE TO TIME LIMIT" in "".join(each.read_text() for each in login.stored().path.glob("*.out")))
    login.mark("go")
    assert told(login) == ["succeeded,,0"]


@pytest.mark.slow
def test_it_runs_after_slurms_time_limit(login, slurm):
    job_id = login.submit(run=SLEEPS, hooks=HOOKS)["native_id"]
    login.await_marks("up", 1)
    slurm.run("scontrol", "update", f"JobId={job_id}", "EndTime=now+2")
    assert told(login) == ["failed,timeout,"]


@pytest.mark.slow
@pytest.mark.parametrize("program", ["trap 'sleep 24; exit' TERM", "trap '' TERM"], ids=["late", "killed"])
def test_it_is_left_to_the_next_reader_if_the_program_uses_up_the_time_before_the_kill(login, slurm, program):
    login.variables["jobyard_timeouts"] = {"stop": "60s"}
    run = f'{program}; touch "$MARKS/ready"; while true; do sleep 1 || true; done'
    job_id = login.submit(run=run, hooks=HOOKS)["native_id"]
    eventually((login.marks / "ready").exists)
    slurm.as_user("scancel", job_id)
    eventually(lambda: not slurm.live(login.name))
    assert not login.stored().has("on-end-claim")
    login.wait()
    assert told(login) == ["cancelled,,"]
