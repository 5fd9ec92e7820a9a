"""The controller repeats a request that got no answer, and something has happened in between."""

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job import states
from ansible_collections.jobyard.core.plugins.module_utils._operations import aliases, submit
from ansible_collections.jobyard.core.plugins.module_utils._operations.settle import prevent_start

pytest_plugins = ["support.target"]

JOB = {"run": 'echo "${N-0}" >> "$MARKS/ran"', "if_active": "queue"}
job_and_sweep = pytest.mark.parametrize("job", [JOB, JOB | {"matrix": {"N": [0]}}], ids=["job", "sweep"])


def submit_cut_off(target, **options):
    def cut_off(backend, run, *_, **__):
        prevent_start(backend, run, states.failed("lost", "the submit was interrupted, and nothing ran"))
        raise InterruptedError

    with pytest.MonkeyPatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(submit, "carry_out", cut_off)
        target.submit(**options)


def test_a_request_whose_answer_was_lost_finds_its_run_behind_a_later_one(target):
    target.run(**JOB, again=True, launch="first")
    target.run(**JOB, again=True, launch="second")
    record = target.run(**JOB, again=True, launch="first")
    assert (record["run_number"], len(target.marked("ran"))) == (1, 2)


@job_and_sweep
@pytest.mark.parametrize("exit_code", [0, 1])
def test_a_request_finds_its_run_that_has_ended_before_it_had_a_receipt(target, job, exit_code):
    target.pool, job = 1, job | {"run": f"{job['run']}; exit {exit_code}"}
    target.run(**job, again=True, launch="repeated")
    (target.stored(1).path / "receipt.json").unlink()
    record = target.run(**job, again=True, launch="repeated")
    assert (record["run_number"], len(target.marked("ran"))) == (1, 1)


@job_and_sweep
@pytest.mark.parametrize(
    ("cut_off_rivals", "is_rival_again", "executions"),
    [([], False, 2), ([], True, 3), ([False], False, 2), ([False], True, 3), ([True], False, 3)],
    ids=["plain", "again", "cut-off-plain,plain", "cut-off-plain,again", "cut-off-again,plain"],
)
def test_each_again_gives_one_more_execution_although_its_first_try_was_cut_off(
    target, job, cut_off_rivals, is_rival_again, executions
):
    target.pool = 1
    target.run(**job)
    submit_cut_off(target, **job, again=True, launch="repeated")
    for is_again in cut_off_rivals:
        submit_cut_off(target, **job, again=is_again, launch="cut off")
    target.run(**job, again=is_rival_again, launch="rival")
    assert target.run(**job, again=True, launch="repeated")["state"] == "succeeded"
    assert len(target.marked("ran")) == executions


@job_and_sweep
def test_an_old_run_that_is_removed_during_a_submit_does_not_fail_it(target, job, monkeypatch):
    def remove_first_run(*_):
        (target.stored(1).path / "intent.json").unlink(missing_ok=True)
        return []

    target.pool = 1
    target.run(**job)
    target.run(**job, again=True)
    monkeypatch.setattr(aliases, "runs_under_other_names", remove_first_run)
    assert target.run(**job, again=True, launch="third")["state"] == "succeeded"
    assert len(target.marked("ran")) == 3
