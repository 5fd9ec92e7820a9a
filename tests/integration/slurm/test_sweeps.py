import re

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from support.slurm import faulty
from support.sweeps import COUNTED, most_at_once
from support.waiting import eventually

SMALL = {"cpus": 1, "memory": "100M"}


def requests(slurm, kind):
    return sum(map(int, re.findall(rf"^\s*{kind}\w* +\(.*?count:(\d+)", slurm.run("sdiag"), re.MULTILINE)[:9]))


@pytest.mark.timeout(400)
def test_of_200_points_exactly_the_7_that_failed_run_again(login, slurm):
    run = 'echo $N >> "$MARKS/ran"; [ $((N % 30)) != 0 ] || [ -e "$MARKS/mended" ]'
    job = {"run": run, "matrix": {"N": list(range(200))}, "resources": SMALL, "retry": {"lost": 1}, "time": "1h"}
    job["parallel"] = 8  # The nodes claim 192 CPUs, and that many at once would stall slurmd.
    kinds = "REQUEST_SUBMIT_BATCH_JOB", "REQUEST_JOB_INFO_SINGLE"
    before = [requests(slurm, kind) for kind in kinds]
    login.submit(**job)
    eventually(lambda: login.stored().has("outcome"), timeout=280)
    assert login.record()["counts"] == {"pending": 0, "running": 0, "succeeded": 193, "failed": 7, "cancelled": 0}
    submits, questions = (requests(slurm, kind) - count for kind, count in zip(kinds, before, strict=True))
    assert (submits, questions) == (1, 1 + 2 * 200)  # A point asks for its limit, and whether Slurm has ended it.
    login.mark("mended")
    assert login.run(**job | {"resources": {**SMALL, "memory": "200M"}})["counts"]["succeeded"] == 200
    assert sorted(map(int, login.marked("ran"))) == sorted([*range(200), *range(0, 200, 30)])


def test_2500_points_are_accepted_and_cancelled(login, slurm):
    record = login.submit(run="true", matrix={"A": list(range(50)), "B": list(range(50))}, slurm={"begin": "now+1hour"})
    assert (len(slurm.live(login.name)), len(set(slurm.jobs(login.name, "%F")))) == (2500, 3)
    assert set(slurm.jobs(login.name, "%r")) <= {"BeginTime", "None"}
    assert (login.record()["state"], record["counts"]["pending"]) == ("pending", 2500)
    assert login.cancel()[0]["counts"]["cancelled"] == 2500
    assert slurm.live(login.name) == []


@pytest.mark.cluster(EXTRA_CONF="MaxArraySize=3")
def test_split_arrays_keep_parallel_and_each_point_its_budget(login, slurm):
    fields = {"matrix": {"N": list(range(7))}, "resources": SMALL}
    record = login.run(run=COUNTED.format('echo $N >> "$MARKS/ran"'), parallel=2, **fields)
    assert (record["state"], sorted(login.marked("ran"))) == ("succeeded", list("0123456"))
    assert most_at_once(login.marked("count")) <= 2

    record = login.run(run="[ $RANK = 0 ] || [ $JOB_ATTEMPT -gt $((N / 3)) ]", retry={"error": 1}, nodes=2, **fields)
    assert [(point["attempt"], point["state"]) for point in record["points"]] == [
        *[(1, "succeeded")] * 3,
        *[(2, "succeeded")] * 3,
        (2, "failed"),
    ]

    script = '[ "${@: -1}" != 2 ] || { echo "sbatch: error: over the limit" >&2; exit 1; }; exec $REAL "$@"'
    login.variables["jobyard_env"]["PATH"] = faulty(login.path / "bin", "sbatch", script)
    with pytest.raises(InvalidJob, match="over the limit"):
        login.submit(run='touch "$MARKS/refused"', **fields)
    eventually(lambda: not slurm.live(login.name))
    assert not (login.marks / "refused").exists()
