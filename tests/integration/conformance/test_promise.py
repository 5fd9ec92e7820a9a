"""At most one attempt at a time, a submit that is safe to repeat, and never a false success."""

import signal

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import Unreachable
from ansible_collections.jobyard.core.plugins.module_utils._operations.settle import settle
from support import promise
from support.batch import slow_elsewhere, slow_on_slurm
from support.crashes import END
from support.target import ending, until
from support.waiting import eventually

slow = pytest.mark.slow
ONCE = 'echo >> "$MARKS/ran"'


def submitting(login, scheduler, script):
    """Put a fault into the submit itself, and none into a mere trial."""
    trial = '[[ " $* " =~ " "(-w\\ v|-dry-run|--test-only)" " ]] && exec $REAL "$@"'
    login.stand_in(scheduler.submit_command, f"{trial}\n{script}")


def test_a_submit_killed_at_any_step_and_repeated_runs_once(login, scheduler):
    steps = promise.survives_killed_submitters(login)
    assert {"os.link intent.json", "os.link receipt.json", END} <= set(steps)
    assert any(scheduler.submit_command in step for step in steps)


def test_twenty_racing_submits_make_one_job(login, scheduler, witness):
    submitting(login, scheduler, 'echo >> "$MARKS/sent"; exec $REAL "$@"')
    promise.survives_racing_submits(login, witness)
    assert len(login.marked("sent")) == 1


@slow_on_slurm
def test_a_job_that_was_accepted_although_its_answer_was_lost_is_adopted(login, scheduler):
    submitting(login, scheduler, f'$REAL "$@" >/dev/null; echo "{scheduler.timed_out}" >&2; exit 1')
    record = login.submit(run=ONCE, **{scheduler.login_node: scheduler.held})
    assert [record["native_id"]] == scheduler.live(login.name)


def test_a_job_whose_submitter_died_before_the_receipt_is_found_by_its_key(login, scheduler):
    job = {"run": ONCE, scheduler.login_node: scheduler.held}
    submitting(login, scheduler, '$REAL "$@"; kill -KILL $PPID')
    with pytest.raises(ChildProcessError, match=f"ended with -{signal.SIGKILL:d}"):
        login.submit(**job)
    record = login.submit(**job)
    assert (record["changed"], [record["native_id"]]) == (False, scheduler.live(login.name))


@pytest.mark.parametrize("fault", [pytest.param("it times out", marks=slow_elsewhere), "the submitter is killed"])
def test_a_submit_that_is_accepted_after_it_was_given_up_runs_nothing(login, scheduler, witness, fault):
    late = f'given=$(cat); ({until("accept")}; $REAL "$@" <<<"$given" && echo >> "$MARKS/late") &>/dev/null &'
    if fault == "it times out":
        submitting(login, scheduler, f'{late} echo "{scheduler.timed_out}" >&2; exit 1')
        with pytest.raises(Unreachable, match="Submit it again"):
            login.submit(run=witness.held())
    else:
        submitting(login, scheduler, f"{late} kill -KILL $PPID")
        with pytest.raises(ChildProcessError, match=f"ended with -{signal.SIGKILL:d}"):
            login.submit(run=witness.held())
    del login.variables["jobyard_env"]["PATH"]
    record = login.submit(run=witness.held())
    assert record["run_number"] == 2
    witness.await_starts()
    login.mark("accept")
    login.await_marks("late")
    eventually(lambda: scheduler.live(login.name) == [record["native_id"]])
    witness.release()
    assert login.wait()["state"] == "succeeded"
    witness.check(starts=1, ends=1)


@pytest.mark.parametrize(
    ("nodes", "rank", "which", "retries"),
    [
        pytest.param(1, 0, "outer", 1, marks=slow),
        pytest.param(2, 0, "both", 0, marks=slow),
        (2, 1, "both", 1),
        pytest.param(2, 0, "inner", 1, marks=slow),
        pytest.param(2, 1, "outer", 0, marks=slow),
        pytest.param(2, 1, "inner", 0, marks=slow),
    ],
)
def test_a_killed_supervisor_leaves_no_daemon(login, witness, nodes, rank, which, retries):
    promise.survives_a_killed_supervisor(login, witness, nodes, rank, which, retries)


@slow_elsewhere
def test_a_wait_goes_through_a_restart_of_the_scheduler(login, scheduler, witness):
    login.submit(run=witness.job(f"{witness.hold}; exit 5"), retry={"lost": 1})
    witness.await_starts()
    follower = type(login.backend())(login.site(), is_following=True)
    with scheduler.without_controller():
        (record,) = login.as_user(lambda: settle(follower, [login.stored()]))
        assert record["state"] == "running"
        assert record["message"].startswith(f"{scheduler.label} does not answer")
        assert "manual for details" not in record["message"]  # The end of HTCondor's advice.
    assert login.record()["state"] == "running"
    witness.release()
    assert ending(login.wait()) == ("failed", "error", 5)
    eventually(lambda: not scheduler.live(login.name))
    witness.check(starts=1)


@slow_elsewhere
def test_replace_waits_for_a_job_that_is_slow_to_die(login, witness):
    promise.replaces_a_job_that_is_slow_to_die(login, witness)


def test_the_schedulers_cancel_of_a_job_that_exits_cleanly_on_term_is_no_success(login, scheduler):
    record = login.submit(
        run='trap "exit 0" TERM; echo >> "$MARKS/up"; sleep 600 & wait', retry={"lost": 3, "error": 3}
    )
    login.await_marks("up")
    scheduler.cancel(record["native_id"])
    eventually(lambda: not scheduler.live(login.name))
    assert (login.record()["state"], len(login.marked("up"))) == ("cancelled", 1)
