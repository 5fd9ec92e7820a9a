"""Scripts that use an executor, each in a process of its own: killed, interrupted, edited and started again."""

import signal
import subprocess
import sys

import pexpect
import pytest
from support.waiting import eventually

HEAD = """
import dataclasses, os, sys, time, jobyard

@dataclasses.dataclass
class Score:
    value: int

FACTOR = {factor}
TAGS = {{"a", "b", "c", "d"}}

def score(number):
    with open(os.environ["MARKS"] + "/ran", "a") as file:
        print(number, file=file)
    while number >= {held_from} and not os.path.exists(os.environ["MARKS"] + "/finish"):
        time.sleep(0.05)
    return Score(number * FACTOR + 0 * len(TAGS))

pool = jobyard.Executor({inventories}, env={{"MARKS": {marks!r}}}, **{fields})
"""
MAP = "with pool:\n    print([each.value for each in pool.map(score, range({count})) if isinstance(each, Score)])"


def script(user, body, factor=10, held_from=99, **fields):
    given = {"inventories": list(map(str, user.inventories)), "marks": str(user.marks), "fields": fields}
    (user.folder / "script.py").write_text(HEAD.format(factor=factor, held_from=held_from, **given) + body)


def start(user, file="script.py"):
    return subprocess.Popen(
        [sys.executable, file],
        cwd=user.folder,
        env=user.environment | {"TMPDIR": str(user.home)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    )


def output(user, file="script.py"):
    process = start(user, file)
    stdout, stderr = process.communicate()
    assert (process.returncode, stderr) == (0, "")
    return stdout.strip()


def ran(user):
    return sorted(map(int, user.marked("ran")))


def test_a_named_map_that_is_killed_half_way_runs_each_input_once(user):
    fields = {"name": user.name, "target": "pair", "held_from": 4}
    script(user, MAP.format(count=8), **fields)
    first = start(user)
    eventually(lambda: len(ran(user)) == 6)
    user.kill(first)
    script(user, "# A comment is no change, and one input is new.\n" + MAP.format(count=9), **fields)
    second = start(user)
    eventually(lambda: 8 in ran(user))
    user.finish()
    assert second.communicate() == (f"{list(range(0, 90, 10))}\n", "")
    assert (output(user), ran(user)) == (str(list(range(0, 90, 10))), list(range(9)))
    script(user, MAP.format(count=2), factor=7, **fields)
    assert (output(user), len(ran(user))) == ("[0, 7]", 11)


def test_named_submits_are_found_however_they_were_batched_and_a_failed_one_keeps_its_folder(local_user):
    body = """
def flaky():
    is_first = not os.path.exists("checkpoint")
    open("checkpoint", "w").close()
    assert not is_first
"""
    together = "futures = [pool.submit(flaky), *(pool.submit(score, n) for n in (1, 2, 2))]\n"
    script(local_user, body + together + "print([type(each.exception()).__name__ for each in futures])", name="n")
    assert output(local_user) == str(["AssertionError", *3 * ["NoneType"]])
    script(local_user, body + "print(pool.submit(score, 2).result(), pool.submit(flaky).result())", name="n")
    assert (output(local_user), ran(local_user)) == ("Score(value=20) None", [1, 2])


def test_results_from_two_runs_of_one_job_keep_apart(local_user):
    body = """
def flaky(number):
    is_first = not os.path.exists("checkpoint")
    open("checkpoint", "w").close()
    assert number % 2 == 0 or not is_first
    return number
futures = [pool.submit(flaky, number) for number in range(4)]
print([None if each.exception() else each.result() for each in futures])
"""
    script(local_user, body, name="n", parallel=4)
    assert [output(local_user) for _ in range(3)] == ["[0, None, 2, None]", "[0, 1, 2, 3]", "[0, 1, 2, 3]"]


def test_the_scripts_definitions_are_themselves_on_the_node_and_when_they_come_back(local_user):
    body = """
import collections, functools, multiprocessing, pickle
from random import random
class Config: pass
class Model:
    class Config: pass
class Missing(FileNotFoundError):
    def __init__(self, *, path):
        super().__init__(2, "It is missing", path)
Row = collections.namedtuple("Result", "a")
@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
def main():
    class Local: pass
    def work():
        with multiprocessing.get_context("fork").Pool(1) as processes:
            numbers = processes.map(fibonacci, [50])
        return numbers, pickle.loads(pickle.dumps(Score(1))), Model.Config(), Row(1), Local(), Missing(path="x")
    future, drawn = pool.submit(work), pool.map(lambda _: random(), "ab")
    numbers, *made = future.result()
    assert list(map(type, made)) == [Score, Model.Config, Row, Local, Missing]
    print(numbers, made[-1], len(set(drawn)))
main()
"""
    script(local_user, body, parallel=2)
    assert output(local_user) == "[12586269025] [Errno 2] It is missing: 'x' 2"


def test_a_failed_call_runs_again_behind_the_rest_of_its_sweep(local_user):
    body = """
def flaky(number):
    is_first = not os.path.exists("checkpoint")
    open("checkpoint", "w").close()
    assert number or not is_first
    return score(number)
print(list(pool.map(flaky, [0, 1])))
"""
    script(local_user, body, held_from=1, name="n")
    assert start(local_user).communicate()[1].endswith("AssertionError\n")
    second = start(local_user)
    eventually(lambda: len(local_user.json("list")) == 2)
    local_user.finish()
    assert (second.communicate()[0], ran(local_user)) == ("[Score(value=0), Score(value=10)]\n", [0, 1])


@pytest.mark.parametrize(("fields", "state"), [({}, "cancelled"), ({"name": "n"}, "running")])
def test_ctrl_c_cancels_only_what_no_later_script_could_use(local_user, fields, state):
    script(local_user, MAP.format(count=2), held_from=0, **fields)
    process = start(local_user)
    eventually(lambda: ran(local_user))
    process.send_signal(signal.SIGINT)
    assert process.communicate()[1].endswith("KeyboardInterrupt\n")
    assert local_user.record("list")["state"] == state
    assert not list(local_user.home.glob("jobyard-*"))
    local_user.finish()


def test_modules_of_the_workdir_are_imported_as_the_script_imports_them(user):
    (user.folder / "src").mkdir()
    (user.folder / "src/helper.py").write_text("def where():\n    return __file__\n")
    main = "import helper, jobyard\nwith jobyard.Executor({}, target='node01', **{}) as pool:\n"
    main += "    future = pool.submit(helper.where)\nprint(future.exception() or future.result())"
    (user.folder / "src/main.py").write_text(main.format(list(map(str, user.inventories)), {"workdir": "."}))
    assert "/homes/node01/" in output(user, "src/main.py")
    (user.folder / "src/main.py").write_text(main.format(list(map(str, user.inventories)), {}))
    assert "No module named 'helper'" in (said := output(user, "src/main.py")) and "with `workdir`" in said


def test_a_traceback_quotes_a_script_that_the_node_does_not_have(local_user):
    body = """
import linecache
def fail():
    return 1 / 0  # the line
linecache.getlines(__file__)
linecache.checkcache = lambda *_: None
os.rename(__file__, "elsewhere.py")
print(pool.submit(fail).exception().__cause__)
"""
    script(local_user, body)
    assert "in fail\n    return 1 / 0  # the line\n" in output(local_user)


def test_a_map_shows_progress_on_a_terminal(local_user):
    script(local_user, MAP.format(count=3), held_from=1)
    environment = local_user.environment | {"TERM": "xterm"}
    child = pexpect.spawn(sys.executable, ["script.py"], cwd=local_user.folder, env=environment, timeout=120)
    child.expect("1/3: ")
    local_user.finish()
    child.expect_exact("[0, 10, 20]")
    child.expect(pexpect.EOF)


@pytest.mark.parametrize("size", [200 << 20, pytest.param(1100 << 20, marks=pytest.mark.slow)])
def test_a_large_array_is_in_memory_once_on_either_side(user, size):
    body = f"""
import numpy, resource
def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
def double(array):
    array *= 2
    return array
with pool:
    future = pool.submit(double, numpy.ones({size}, "uint8"))
array = future.result()
print(int(array.min()), array.size, peak(), future.job.wait().points[0]["usage"]["peak_memory_bytes"])
"""
    script(user, body, target="node01", name=user.name)
    least, count, here, there = map(int, output(user).split())
    assert (least, count) == (2, size)
    assert max(here, there) < size + (150 << 20)
