"""The controller repeats a request that got no answer, and another submit has come in between."""

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job import states
from ansible_collections.jobyard.core.plugins.module_utils._operations import submit
from ansible_collections.jobyard.core.plugins.module_utils._operations.settle import prevent_start

pytest_plugins = ["support.target"]

JOB = {"run": 'echo "${N-0}" >> "$MARKS/ran"', "if_active": "queue"}


def test_a_request_whose_answer_was_lost_finds_its_run_behind_a_later_one(target):
    target.run(**JOB, again=True, launch="first")
    target.run(**JOB, again=True, launch="second")
    record = target.run(**JOB, again=True, launch="first")
    assert (record["run_number"], len(target.marked("ran"))) == (1, 2)


@pytest.mark.parametrize("fields", [{}, {"matrix": {"N": [0]}}], ids=["job", "sweep"])
@pytest.mark.parametrize("is_rival_again", [False, True])
def test_each_again_gives_one_more_execution_although_its_first_try_was_cut_off(
    target, monkeypatch, is_rival_again, fields
):
    def cut_off(backend, run, *_, **__):
        prevent_start(backend, run, states.failed("lost", "the submit was interrupted, and nothing ran"))
        raise InterruptedError

    target.pool, job = 1, JOB | fields
    target.run(**job)
    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(submit, "carry_out", cut_off)
        target.submit(**job, again=True, launch="repeated")
    target.run(**job, again=is_rival_again, launch="rival")
    assert target.run(**job, again=True, launch="repeated")["state"] == "succeeded"
    assert len(target.marked("ran")) == 2 + is_rival_again
