"""The executor as the standard library's users know it, on this machine and on ssh hosts."""

import asyncio
import concurrent.futures
import os
import signal
import sys
import threading
import time

import jobyard
import pytest
from support import functions
from support.cluster import built, needs_isolation


@pytest.fixture(autouse=True)
def _own_store(tmp_path, monkeypatch):
    monkeypatch.setenv("JOBYARD_HOME", str(tmp_path / "store"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    store = {"jobyard_home": str(tmp_path_factory.mktemp("store"))}
    with jobyard.Executor(extra_vars=store, parallel=4) as pool:
        yield pool


def test_a_value_an_exception_and_a_cancel_on_hosts(user):
    functions.assert_value_exception_and_cancel(user, target="pair")


def test_two_ranks_all_reduce_on_hosts(user):
    needs_isolation()
    functions.assert_two_ranks_all_reduce(user, target="pair")


def test_futures_work_with_the_standard_library(pool):
    async def awaited(future):
        return await asyncio.wrap_future(future)

    called, numbers = threading.Event(), [3]
    futures = [pool.submit(sum, numbers), pool.submit(pow, 2, exp=3), pool.submit(print, "hello")]
    numbers.append(4)  # Too late.
    futures[0].add_done_callback(lambda _: called.set())
    assert asyncio.run(awaited(futures[1])) == 8
    assert set(concurrent.futures.as_completed(futures)) == concurrent.futures.wait(futures).done == set(futures)
    assert ([future.result() for future in futures], called.wait(60)) == ([3, 8, None], True)
    assert futures[2].job.logs(point=futures[2].point) == "hello\n"


def test_a_map_is_one_sweep_in_chunks_and_yields_before_it_has_ended(pool, tmp_path):
    def step(number, other):
        while number > 2 and not os.path.exists(release):
            time.sleep(0.05)
        return number + other, os.environ["JOB_NAME"], os.environ["JOB_DIR"]

    release = str(tmp_path / "release")
    results = pool.map(step, range(7), range(10, 99), chunksize=3)
    first = next(results)
    open(release, "w").close()
    sums, names, folders = zip(first, *results, strict=True)
    assert (sums, len(set(names)), len(set(folders))) == ((10, 12, 14, 16, 18, 20, 22), 1, 3)
    assert list(pool.map(step, [])) == []


def test_a_map_that_times_out_cancels_the_rest():
    with jobyard.Executor() as pool, pytest.raises(TimeoutError):
        list(pool.map(time.sleep, [600, 600], timeout=2))
    assert [job.state for job in jobyard.runner.jobs()] in (["cancelled"], [])  # It may not have gone out.


def test_exceptions_keep_their_type_and_text(pool):
    class Picky(Exception):
        def __init__(self, field, *, limit):
            super().__init__(f"{field} is over {limit}")
            self.limit = limit

    def fail(with_lock):
        error = Picky("size", limit=3)
        if with_lock:
            error.lock = threading.Lock()
        raise error

    plain, locked, missing = pool.submit(fail, False), pool.submit(fail, True), pool.submit(open, "nowhere")
    assert [(type(each.exception()), str(each.exception())) for each in (plain, locked)] == 2 * [
        (Picky, "size is over 3")
    ]
    assert (plain.exception().limit, missing.exception().filename) == (3, "nowhere")


@pytest.mark.parametrize(
    ("function", "kind", "text"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGSEGV), jobyard.CallFailed, "exited with 139"),
        (lambda: sys.exit(0), jobyard.CallFailed, "sys.exit instead of returning"),
        (threading.Lock, TypeError, "cannot pickle"),
    ],
)
def test_a_call_without_a_result_says_why(pool, function, kind, text):
    with pytest.raises(kind, match=text):
        pool.submit(function).result()


def test_what_cannot_be_sent_is_refused_at_once_and_spoils_no_other_call(pool):
    before = pool.submit(abs, -1)
    with pytest.raises(TypeError, match="cannot pickle"):
        pool.submit(abs, [bytes(1 << 20), threading.Lock()])
    assert (before.result(), pool.submit(abs, -2).result()) == (1, 2)


def test_a_timeout_holds_the_record_and_a_retry_goes_on_from_a_checkpoint():
    def train(attempts):
        with open("checkpoint", "a+") as file:
            file.write("x")
            file.seek(0)
            done = len(file.read())
        if done < attempts:
            time.sleep(600)
        return done

    with jobyard.Executor(time="3s", retry={"timeout": 1}, parallel=2) as pool:
        finishing, endless = pool.submit(train, 2), pool.submit(train, 3)
    error = endless.exception()
    assert (type(error), error.point["reason"], error.point["attempt"]) == (jobyard.CallFailed, "timeout", 2)
    assert (finishing.result(), error.record["name"]) == (2, endless.job.name)


def test_of_several_ranks_the_first_exception_counts():
    def fail():
        if os.environ["RANK"] == "0":
            time.sleep(600)
        raise ValueError(os.environ["RANK"])

    with jobyard.Executor(procs=2) as pool, pytest.raises(ValueError, match="1"):
        pool.submit(fail).result()


def test_another_python_runs_what_it_can_load_and_names_both_versions_otherwise():
    with jobyard.Executor(setup=f"PATH={built('python3.8/installed').parent}/bin:$PATH") as pool:
        named, copied = pool.submit(divmod, 7, 2), pool.submit(lambda: 1)
    assert named.result() == (3, 1)
    with pytest.raises(jobyard.CallFailed, match=rf"is Python 3\.8, and the script's is 3\.{sys.version_info.minor}\."):
        copied.result()


def test_a_refused_submit_reaches_every_future_and_shutdown_is_final():
    with jobyard.Executor(target="nowhere") as pool:
        futures = [pool.submit(abs, 1), pool.submit(abs, 2)]
    for future in futures:
        with pytest.raises(jobyard.InvalidJob, match='"nowhere" is not a host'):
            _ = future.job
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(abs, 1)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"gpus": 1}, "resources.gpus"),
        ({"matrix": {}}, "`map` makes"),
        ({"resume_from": 1}, "starts afresh"),
        ({"name": "x" * 47}, "46"),
        ({"time": 5}, "unit"),
    ],
)
def test_wrong_fields_are_refused_before_anything_starts(fields, cause):
    with pytest.raises(jobyard.InvalidJob, match=cause):
        jobyard.Executor(**fields)
