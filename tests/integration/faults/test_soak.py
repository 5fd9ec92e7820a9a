"""A short soak, and proof that its counters notice a breach."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from clusters import mounts
from support import gpus
from support.cluster import ROOT, built, needs_isolation
from support.user import User
from support.waiting import eventually

sys.path.append(str(ROOT))

from benchmarks.soak import checks, leftovers
from benchmarks.soak.tally import Breach, Fault, Figure, totals


@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    ("backends", "submits", "needs"),
    [
        (["host", "slurm", "gridengine", "htcondor"], 260, "schedulers/installed"),
        pytest.param(["yarn"], 80, "hadoop/installed", marks=pytest.mark.slow),
    ],
    ids=["hosts and batch schedulers", "yarn"],
)
def test_a_short_soak_finds_no_breach(tmp_path, backends, submits, needs):
    needs_isolation()
    built(needs)
    file, path = tmp_path / "counts.jsonl", os.pathsep.join(filter(None, ["tests", os.environ.get("PYTHONPATH")]))
    # With this seed HTCondor gets no job of two nodes, which could wait for 40 minutes after a restart.
    options = ["--seed=1", f"--submits={submits}", "--restarts=40", f"--counts={file}", "--on", *backends]
    soak = subprocess.run(
        [sys.executable, "-m", "benchmarks.soak", *options], cwd=ROOT, env=os.environ | {"PYTHONPATH": path}
    )
    assert soak.returncode == 0
    counts = totals(file)
    assert counts["all"][Figure.SUBMITS.value] == submits
    assert all(counts[backend][Figure.SUCCEEDED.value] for backend in backends)
    assert sum(counts["all"][fault.value] for fault in Fault) >= 3


def kinds(findings):
    return [breach for breach, _ in findings]


def record(number, state="succeeded", attempt=1):
    return {"run_number": number, "state": state, "attempt": attempt, "fingerprint": "same"}


def start(witness, body=":", run=1, attempt=1, **variables):
    variables |= {"JOB_ATTEMPT": str(attempt)}
    return subprocess.Popen(["bash", "-ec", witness.job(body, label=run)], env=os.environ | variables)


@pytest.mark.parametrize(
    ("starts", "records", "agains", "breaches"),
    [
        ([(1, 1), (2, 1)], [record(1, "failed"), record(2)], 0, 0),
        ([(1, 1), (2, 1)], [record(1), record(2)], 1, 0),
        ([(1, 1), (2, 1)], [record(1), record(2)], 0, 1),
        ([(1, 1), (1, 1)], [record(1)], 0, 1),
        ([(1, 1), (2, 1)], [record(1)], 0, 1),
        ([(1, 1), (1, 2)], [record(1, attempt=2)], 0, 1),
    ],
    ids=["after a failure", "again", "after a success", "twice", "without a record", "over the budget"],
)
def test_double_starts_are_counted(witness, starts, records, agains, breaches):
    for run, attempt in starts:
        start(witness, run=run, attempt=attempt).wait()
    assert kinds(checks.double_starts(witness.starts(), records, 0, agains)) == [Breach.DOUBLE_START] * breaches


def test_a_false_success_is_counted(witness):
    start(witness).wait()
    start(witness, "exit 0", run=2).wait()
    assert kinds(checks.false_successes(witness, [record(1), record(2, "cancelled")], ranks=1)) == []
    assert kinds(checks.false_successes(witness, [record(2)], ranks=1)) == [Breach.FALSE_SUCCESS]
    assert kinds(checks.false_successes(witness, [record(1)], ranks=2)) == [Breach.FALSE_SUCCESS]


def test_an_overlap_a_shared_gpu_and_a_survivor_are_counted(witness, tmp_path):
    on_a_gpu = {"MARKS": str(tmp_path), "CUDA_VISIBLE_DEVICES": "0"}
    with start(witness, gpus.WITNESS + witness.hold, **on_a_gpu):
        eventually((tmp_path / "started").exists)
        start(witness, gpus.WITNESS, run=2, **on_a_gpu).wait()
        found = kinds([*checks.witnessed(witness), *checks.shared_gpus(tmp_path)])
        witness.release()
    assert found == [Breach.OVERLAP, Breach.SURVIVOR, Breach.SHARED_GPU]


def test_survivors_on_the_cluster_on_the_laptop_and_in_the_queue_are_counted(tmp_path):
    needs_isolation()
    user = User(tmp_path)
    with (
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as daemon,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=mounts.UID) as rank,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, env=user.environment),
    ):
        eventually(user.processes)
        site = SimpleNamespace(pids=lambda: {daemon.pid, rank.pid}, user=user, queued=lambda: ["7"])
        eventually(lambda: kinds(leftovers.survivors(site)) == [Breach.SURVIVOR] * 2)
        assert kinds(leftovers.queued_jobs(site)) == [Breach.SURVIVOR]


def test_a_secret_in_a_file_or_on_a_command_line_is_counted(tmp_path):
    secret = os.urandom(20).hex()

    def leaks():
        return kinds([*leftovers.in_files(secret, [tmp_path]), *leftovers.in_command_lines(secret)])

    assert leaks() == []
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/log").write_bytes(b"\0\xff" + secret.encode())
    with subprocess.Popen(["bash", "-c", "read", secret], stdin=subprocess.PIPE):
        eventually(lambda: leaks() == [Breach.LEAK] * 2)
