import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from jobyard import Conflict, InvalidJob, runner
from support.user import HOLD, MARK
from support.waiting import eventually


@pytest.fixture(autouse=True)
def at_the_users_desk(user, monkeypatch):
    monkeypatch.setenv("HOME", str(user.home))
    monkeypatch.delenv("JOBYARD_HOME", raising=False)
    monkeypatch.chdir(user.folder)


def test_a_failure_is_a_result_and_its_handle_does_the_rest(user, capfd):
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    run = 'echo "rank $RANK" | tee -a model.txt; [ -e "$MARKS/finish" ] || exit 9'
    lines = []
    file = user.folder / user.job(run=run, outputs=["*.txt"])
    job = runner.run(file, user.inventories, target="node01", on_log=lines.append)
    assert (job.state, job.reason, job.exit_code, job.ok) == ("failed", "error", 9, False)
    assert lines == ["rank 0"]
    assert job.logs() == "rank 0\n"

    user.finish()
    retried = job.retry()
    assert (retried.ok, retried.run_number, job.run_number) == (True, 2, 1)
    assert (retried.fetch("results") / "model.txt").read_text() == "rank 0\nrank 0\n"
    retried.remove()
    with pytest.raises(InvalidJob, match="There is no job"):
        job.refresh()
    assert capfd.readouterr() == ("", "")
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == handlers


@pytest.mark.slow
def test_a_detached_job_is_found_waited_for_and_cancelled(user):
    spec = {"name": user.name, "target": "pair", "nodes": 2, "run": HOLD, "env": {"MARKS": user.marks}}
    job = runner.run(spec, user.inventories, wait=False)
    assert job.state in ("pending", "running")
    with pytest.raises(TimeoutError):
        job.wait(timeout=0.5)
    with pytest.raises(Conflict, match=r"\+ procs: 2"):
        runner.run({**spec, "procs": 2}, user.inventories)

    (listed,) = [each for each in runner.jobs(user.inventories, target="pair") if each.name == user.name]
    assert listed.cancel().state == "cancelled"
    assert runner.get(user.name, user.inventories, target="pair").state == "cancelled"


def test_threads_that_race_run_a_job_once(user):
    (user.folder / "mark.sh").write_text(MARK)
    spec = {"name": user.name, "workdir": ".", "run": "bash mark.sh", "env": {"MARKS": user.marks}}
    with ThreadPoolExecutor() as pool:
        jobs = list(pool.map(runner.run, [spec, spec]))
    assert sorted((job.changed, job.ok, job.run_number) for job in jobs) == [(False, True, 1), (True, True, 1)]
    assert user.marked("ran") == ["here"]


def test_an_exception_in_on_log_comes_through_and_leaves_the_job(user):
    def on_log(line):
        raise LookupError(line)

    with pytest.raises(LookupError, match="begun"):
        runner.run(user.job(target="node01", run=f"echo begun; {HOLD}; {MARK}"), user.inventories, on_log=on_log)
    eventually(lambda: not user.processes())
    user.finish()
    assert eventually(lambda: user.marked("ran")) == ["node01"]


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"name": "a", "run": "true", "time": 240}, '^time: "240" has no unit'),
        ({"name": "a", "run": {"true"}}, "is not text, a number, a list or a mapping"),
        (["job.yml"], "A job is a path or a dict, not list"),
    ],
)
def test_a_bad_job_raises(job, message):
    with pytest.raises(InvalidJob, match=message):
        runner.run(job)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: runner.run({"name": "a", "run": "true"}, check=True, on_log=True), "^on_log: give a function"),
        (lambda: runner.jobs(target=["a", "b"]), "^target: give one name as text, not a list"),
        (lambda: runner.get(object()), "^name: give one name as text"),
        (lambda: runner.prune("1d", name=object(), check=True), "^name: give one name as text"),
    ],
)
def test_an_argument_of_the_wrong_type_is_refused_by_name(call, message):
    with pytest.raises(InvalidJob, match=message):
        call()
