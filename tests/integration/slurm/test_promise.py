"""At most one attempt at a time, a submit that is safe to repeat, and never a false success."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job import states
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._operations import submit
from support import promise
from support.promise import IGNORES_TERM
from support.target import ending, until
from support.waiting import eventually


def await_restart(slurm, number):
    """Have Slurm start a requeued job, and wait until that has ended."""
    slurm.restart(number)
    eventually(lambda: slurm.shown(number)["JobState"] == "COMPLETED")
    assert slurm.shown(number)["Restarts"] == "1"


def test_a_submit_does_not_attach_to_a_rival_that_is_then_refused(login, witness, monkeypatch):
    real, rivals, pool = submit.history, [], ThreadPoolExecutor()

    def history_after_a_rival(*arguments):
        monkeypatch.setattr(submit, "history", real)
        hooks = {"before_submit": f"{witness.hold}; false"}
        rivals.append(pool.submit(login.submit, run=witness.job(), hooks=hooks))
        eventually(lambda: login.stored().has("intent"))
        records = real(*arguments)
        witness.release()
        return records

    def run_beside_the_rival():
        monkeypatch.setattr(submit, "history", history_after_a_rival)
        with pool:
            return login.run(run=witness.job()), rivals[0].exception()

    record, refusal = login.as_user(run_beside_the_rival)
    assert isinstance(refusal, InvalidJob)
    assert (record["run_number"], record["state"]) == (2, "succeeded")
    witness.check(starts=1, ends=1)


def test_a_job_on_a_node_that_slurm_has_given_up_stops_before_the_next_attempt(login, slurm, witness):
    login.submit(run=promise.hangs_once(witness), retry={"lost": 1}, slurm={"requeue": False})
    witness.await_starts()
    (node,) = login.record()["hosts"]
    with slurm.without_node(node):
        eventually(witness.ends)
        record = login.wait()
    assert [attempt["message"] for attempt in record["attempts"]] == ["one of its nodes failed", ""]
    witness.check(starts=2, ends=1)


def test_a_gang_that_starts_during_a_restart_of_slurmctld_waits_for_it(login, witness):
    away = 'echo >> "$MARKS/asked"; echo "Unable to contact slurm controller" >&2; exit 1'
    login.stand_in("scontrol", f'[[ "$*" != *"show node"* || -e "$MARKS/asked" ]] && exec $REAL "$@"; {away}')
    assert login.run(run=witness.job(), nodes=2)["state"] == "succeeded"
    assert login.marked("asked")
    witness.check(starts=2, ends=2)


@pytest.mark.parametrize("first", ["requeue", "cancel"])
def test_a_cancel_racing_a_requeue_starts_nothing(login, slurm, witness, first):
    number = login.submit(run=witness.held(before=IGNORES_TERM), retry={"lost": 3})["native_id"]
    witness.await_starts()
    login.stand_in("scancel", "exit 1")  # It comes too late or not at all, so the marker has to do.
    with ThreadPoolExecutor() as pool:
        if first == "requeue":
            slurm.run("scontrol", "requeue", number)
        cancel = pool.submit(login.cancel)
        if first == "cancel":
            eventually(login.stored().is_cancelled)
            slurm.run("scontrol", "requeue", number)
        assert cancel.result()[0]["state"] == "cancelled"
    witness.check(starts=1, ends=0)
    eventually(lambda: slurm.shown(number)["JobState"] in ("PENDING", "CANCELLED"))
    if slurm.shown(number)["JobState"] == "CANCELLED":  # The supervisor has seen to that.
        slurm.run("scontrol", "requeue", number)
    slurm.hurry(number)
    eventually(lambda: slurm.shown(number)["JobState"] == "COMPLETED" and not slurm.live(login.name))
    assert login.record()["state"] == "cancelled"
    witness.check(starts=1, ends=0)


@pytest.mark.parametrize("options", [{}, {"array": "0-1"}], ids=["job", "array"])
def test_a_slow_reader_does_not_end_a_run_that_has_begun_and_been_cancelled_meanwhile(login, slurm, witness, options):
    login.variables["jobyard_timeouts"] = {"stop": "5m"}
    number = login.submit(run=witness.held(before="trap '' TERM"), slurm={"hold": True, **options})["native_id"]
    login.stand_in("squeue", f'$REAL "$@"; echo >> "$MARKS/asked"; {until("answer")}')
    with ThreadPoolExecutor() as pool:
        reader = pool.submit(login.record)
        login.await_marks("asked")
        slurm.run("scontrol", "release", f"{number}_1" if options else number)
        witness.await_starts()
        login.as_user(lambda: login.stored().publish("cancel", states.cancelled()))
        login.mark("answer")
        assert (reader.result()["state"], witness.alive()) == ("running", ["0"])
    witness.release()
    assert login.wait()["state"] == "cancelled"
    witness.check(starts=1)


def test_a_program_that_exits_with_0_when_it_is_cancelled_has_not_succeeded(login, witness):
    login.stand_in("scancel", 'kill $(<"$MARKS/rank"); $REAL "$@"')  # Slurm signals a job's processes in any order.
    login.submit(run=witness.job("sleep 600 & wait", before="trap 'exit 0' TERM; echo $$ > \"$MARKS/rank\""))
    witness.await_starts()
    assert login.cancel()[0]["state"] == "cancelled"
    witness.check(starts=1, ends=0)


def test_a_program_that_obeys_a_term_that_slurm_does_not_explain_has_not_succeeded(login, slurm, witness):
    silent = f'echo >> "$MARKS/asked"; {until("told")}; exit 1'
    login.stand_in("squeue", f'[ -e "$MARKS/rank" ] || exec $REAL "$@"; {silent}')
    before = f"trap 'exit 0' TERM; {promise.NOTE_SUPERVISOR}; echo $$ > \"$MARKS/rank\""
    run = witness.job("sleep 600 & wait", before=before)
    number = login.submit(run=run, slurm={"hold": True})["native_id"]
    slurm.run("scontrol", "release", number)
    witness.await_starts()
    os.kill(int(login.marked("rank")[0]), signal.SIGTERM)
    login.await_marks("asked")
    os.kill(promise.supervisor_of(witness, 0, "outer")[0], signal.SIGTERM)
    login.mark("told")
    eventually(lambda: login.stored().has("outcome"))
    assert ending(login.record())[:2] == ("failed", "lost")
    witness.check(starts=1, ends=0)


def test_finished_jobs_that_are_requeued_by_hand_run_nothing(login, slurm, witness):
    fails_once = login.run(run=witness.job("[ $JOB_ATTEMPT = 2 ]"), retry={"error": 2})
    eventually(lambda: not slurm.live(login.name))
    numbers = slurm.jobs(login.name)[:2]
    login.submit(run=witness.held())
    witness.await_starts(3)
    slurm.run("scontrol", "requeue", ",".join(numbers))
    with ThreadPoolExecutor() as pool:
        list(pool.map(await_restart, [slurm] * 2, numbers))
    witness.release()
    assert (login.wait(2)["state"], login.record(1)) == ("succeeded", fails_once)
    witness.check(starts=3, ends=2)
