"""Sweeps on plain hosts."""

import json
import os
import signal
from pathlib import Path

import pytest
from support.sweeps import COUNTED, by_label, most_at_once
from support.target import until
from support.waiting import eventually

pytest_plugins = ["support.target"]


def test_points_spread_and_a_repeat_runs_only_what_is_missing(target):
    run = (
        'echo "$A$B" | tee -a "$MARKS/ran" >> tries; [ "$A$B" != 2y ] || [ -e "$MARKS/mended" ] || { echo no; exit 7; }'
    )
    first = target.run(run=run, matrix={"A": [1, 2], "B": ["x", "y"]})
    assert (first["state"], first["reason"], first["exit_code"]) == ("failed", "error", 7)
    assert first["message"].startswith("1 of 4 points failed; A=2,B=y: rank 0 on n")
    assert [point["last_line"] for point in first["points"]] == [None, None, None, "no"]
    assert {point["hosts"][0] for point in first["points"]} == {"n1", "n2"}
    assert len({point["job_dir"] for point in first["points"]}) == 4

    target.mark("mended")
    second = target.run(run=run, matrix={"B": ["y", "x"], "A": [2, 3]})
    assert second["counts"] == {"pending": 0, "running": 0, "succeeded": 4, "failed": 0, "cancelled": 0}
    assert sorted(target.marked("ran")[4:]) == ["2y", "3x", "3y"]
    points, host = by_label(second), first["points"][3]["hosts"][0]
    assert (points["B=x,A=2"]["run_number"], points["B=y,A=2"]["hosts"]) == (1, [host])
    own_dir = points["B=y,A=2"]["job_dir"].replace("/homes/n1/", f"/homes/{host}/")
    assert Path(own_dir, "tries").read_text() == "2y\n2y\n"

    assert target.run(run=run, matrix=[{"A": 1, "B": "x"}, {"A": 3, "B": "y"}])["state"] == "succeeded"
    assert not target.submit(run=run, matrix=[{"A": 3, "B": "y"}, {"A": 1, "B": "x"}])["changed"]
    assert len(target.marked("ran")) == 7
    target.run(run=run, matrix={"A": [1], "B": ["x"]}, again=True)
    target.run(run=run + " # changed", matrix={"A": [1], "B": ["x"]})
    assert len(target.marked("ran")) == 9


@pytest.mark.parametrize(("fields", "most"), [({}, 2), ({"parallel": 3}, 3), ({"nodes": 2}, 1)])
def test_parallel_is_reached_and_kept(target, fields, most):
    gate = f'until [ $(grep -c + "$MARKS/count") -ge {most} ]; do sleep 0.1; done'
    record = target.run(run=f"[ $RANK = 0 ] || exit 0; {COUNTED.format(gate)}", matrix={"N": list(range(5))}, **fields)
    assert record["state"] == "succeeded"
    assert most_at_once(target.marked("count")) == most


def test_points_are_gangs_with_their_own_budgets_logs_and_secrets(target):
    target.pool = 3
    run = 'echo "$N $RANK/$WORLD_SIZE $TOKEN" >> "$MARKS/ran"; [ $RANK = 0 ] || [ $JOB_ATTEMPT -gt $N ]'
    fields = {"nodes": 2, "parallel": 3, "retry": {"error": 1}, "secrets": ["TOKEN"], "secret_values": {"TOKEN": "t0p"}}
    record = target.run(run=run, matrix={"N": [0, 1, 2]}, **fields)
    assert [(point["state"], point["attempt"]) for point in record["points"]] == [
        ("succeeded", 1),
        ("succeeded", 2),
        ("failed", 2),
    ]
    assert sorted(point["hosts"] for point in record["points"]) == [["n1", "n2"], ["n1", "n3"], ["n2", "n3"]]
    assert [target.marked("ran").count(f"{number} 1/2 t0p") for number in range(3)] == [1, 2, 2]
    assert record["points"][0]["usage"]["wall_s"] is not None
    eventually(lambda: not target.processes())
    assert list(target.path.glob("homes/**/secrets.json")) == []


def test_a_cancel_ends_the_running_points_and_starts_no_more(target):
    target.submit(run='echo $N >> "$MARKS/ran"; [ $N = 0 ] || exec sleep 300', matrix={"N": list(range(9))})
    target.await_marks("ran", 3)
    (record,) = target.cancel()
    assert (record["state"], record["counts"]["succeeded"], record["counts"]["cancelled"]) == ("cancelled", 1, 8)
    eventually(lambda: not target.processes())
    assert len(target.marked("ran")) == 3


def test_the_sweep_goes_on_without_a_host(target):
    target.submit(run=f'echo $N >> "$MARKS/ran"; {until("go")}', matrix={"N": list(range(4))}, retry={"lost": 1})
    target.await_marks("ran", 2)
    os.kill(target.supervisor("n2")[1], signal.SIGKILL)
    eventually(lambda: target.stored().one_task(1).attempt(1).has("outcome"))
    target.mark("go")
    record = target.wait()
    assert [(point["attempt"], point["hosts"]) for point in record["points"]] == [(n, ["n1"]) for n in (1, 2, 1, 1)]
    assert record["state"] == "succeeded"


def test_a_killed_dispatcher_leaves_no_process_and_keeps_what_had_succeeded(target):
    target.submit(run='echo $N >> "$MARKS/ran"; [ $N = 0 ] || exec sleep 300', matrix={"N": list(range(4))})
    target.await_marks("ran", 3)
    os.kill(target.supervisor()[1], signal.SIGKILL)
    record = target.wait()
    assert [point["reason"] for point in record["points"]] == [None, "lost", "lost", "lost"]
    eventually(lambda: not target.processes())


def test_a_queued_longer_sweep_does_not_repeat_what_the_first_finishes(target):
    fields = {"run": f'echo $N >> "$MARKS/ran"; {until("go")}', "if_active": "queue"}
    target.submit(matrix={"N": [0, 1]}, **fields)
    assert target.submit(matrix={"N": [2, 1, 0]}, **fields)["run_number"] == 2
    target.mark("go")
    record = target.wait(2)
    assert [(point["state"], point["run_number"]) for point in record["points"]] == [
        ("succeeded", n) for n in (2, 1, 1)
    ]
    assert target.stored(2).one_task(2).origin().path == target.stored(1).one_task(0).path
    assert sorted(target.marked("ran")) == ["0", "1", "2"]


@pytest.mark.slow
def test_a_user_runs_mends_reads_and_fetches_a_sweep(user):
    run = 'echo "got $LR"; echo "$LR $TEST_HOST" > out; [ "$LR" != "a/b, c" ] || [ -e "$MARKS/finish" ] || exit 3'
    file = user.job(run=run, target="pair", matrix={"LR": ["1e-4", "a/b, c", "1.10"]}, outputs=["out"])
    terminal = user.on_terminal("run", file)
    terminal.expect("with 3 points")
    terminal.expect(r"\d/3: ")
    for text in ("1 failed with error", "LR=a/b, c", "exited with 3", "got a/b, c", "2 succeeded, 1 failed"):
        terminal.expect_exact(text)
    assert terminal.wait() == 1

    user.finish()
    result = user.jobyard("retry", file, "--set", "resources.memory=1G")
    assert "with the 1 of 3 points that are left" in result.stderr
    assert user.jobyard("logs", file).stdout == "[LR=1e-4] got 1e-4\n[LR=a/b, c] got a/b, c\n[LR=1.10] got 1.10\n"
    assert user.jobyard("logs", file, "--point", "LR=a/b, c").stdout == "got a/b, c\n"
    assert 'LR is never "1.1". Did you mean "1.10"' in user.json("status", file, "--point", "LR=1.1", exits=2)["error"]
    user.jobyard("fetch", file)
    fetched = {path.parent.name[:10]: path.read_text() for path in (user.folder / user.name).glob("*/out")}
    assert fetched.pop("LR=1.10").startswith("1.10 ")
    assert fetched == {"LR=1e-4": "1e-4 node01\n", "LR=a_b,_c~": "a/b, c node02\n"}, json.dumps(fetched)


def test_a_sweep_that_has_grown_to_a_further_host_stays_done(user):
    user.jobyard("run", user.job(target="pair", run="true", matrix={"N": [1]}))
    file = user.job(target="pair", run="true", matrix={"N": [1, 2]})
    user.jobyard("run", file)
    record = user.record("run", file)
    assert (record["run_number"], record["changed"], record["counts"]["succeeded"]) == (2, False, 2)
