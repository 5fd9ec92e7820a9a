"""Slurm's TERM reaches every process of a job, the supervisor's own squeue and scontrol among them."""

from types import SimpleNamespace

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.slurm.allocation.this_job import ThisJob

DIES_ONCE = '[ -e "$0.called" ] || { : > "$0.called"; kill -TERM $$; }'
REQUEUED = "echo '7|N/A|COMPLETING|None|1|N/A|main|1:00|N/A|'"
RUNNING = "echo '7|N/A|RUNNING|None|0|N/A|main|1:00|N/A|'"


@pytest.fixture
def job_with(tmp_path, monkeypatch):
    def make(**commands):
        for name, script in commands.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)
        for name, value in {"SLURM_JOB_ID": "7", "SLURMD_NODENAME": "n1", "SLURM_JOB_NUM_NODES": "1"}.items():
            monkeypatch.setenv(name, value)
        return ThisJob(SimpleNamespace(task=None, intent={"site": {"env": {"PATH": str(tmp_path)}}, "spec": {}}))

    return make


def test_a_requeue_is_seen_although_its_term_has_ended_squeue(job_with):
    assert job_with(squeue=f"{DIES_ONCE}; {REQUEUED}").as_slurm_has_it().restarts == 1


@pytest.mark.parametrize("script", ["kill -TERM $$", "exit 1"])
def test_an_squeue_that_never_answers_is_silence(job_with, script):
    assert job_with(squeue=script).as_slurm_has_it() is None


@pytest.mark.parametrize(("shown", "is_requeued"), [(REQUEUED, True), (RUNNING, False)])
def test_slurm_is_asked_about_a_requeue_whose_scontrol_was_ended(job_with, shown, is_requeued):
    assert job_with(scontrol=DIES_ONCE, squeue=shown).requeue() is is_requeued
