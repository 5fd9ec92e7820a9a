"""`benchmark` on plain hosts."""

import html
import re

import pytest
from jobyard._report import FORMATS
from support.target import ending
from support.usage import MIB, holding
from support.waiting import eventually, is_running

pytest_plugins = ["support.target"]


def noting(step):
    return f'echo {step}$P >> "$MARKS/steps$NODE_RANK"'


def states_of(record):
    return [[sample["state"] for sample in point["samples"]] for point in record["points"]]


def test_the_points_take_turns_on_a_gang_and_only_their_runs_are_measured(target):
    chores = {chore: f"{noting(chore)}; {holding(200, seconds=0)}" for chore in ("clean", "check")}
    job = {
        "setup": noting("setup"),
        "run": f"{noting('run')}; {holding('$P', seconds=0.1)}",
        "matrix": {"P": [80, 20]},
        "nodes": 2,
        "benchmark": {"runs": 2, "warmup": 1, **chores},
    }
    record = target.run(**job)
    assert (record["state"], states_of(record)) == ("succeeded", [["succeeded"] * 2] * 2)
    assert target.marked("steps0") == ["setup", *["clean80", "run80", "check80", "clean20", "run20", "check20"] * 3]
    assert target.marked("steps1") == ["setup", *["clean80", "run80", "clean20", "run20"] * 3]
    samples = [sample for point in record["points"] for sample in point["samples"]]
    peaks = [node["peak_memory_bytes"] / MIB for sample in samples for node in sample["nodes"]]
    assert peaks == pytest.approx([90] * 4 + [30] * 4, abs=20)
    assert record["usage"]["wall_s"] == pytest.approx(sum(sample["wall_s"] for sample in samples), abs=0.001)

    assert not target.submit(**job)["changed"]
    longer = target.lead(**job | {"matrix": {"P": [80, 20, 1]}}, check=True)["record"]
    assert [point["state"] for point in longer["points"]] == ["pending"] * 3
    assert longer["job_dir"] != record["job_dir"]


def test_failed_runs_are_kept_and_fail_the_job_while_the_others_go_on(target):
    record = target.run(
        run="echo >> $P; echo it is $P; [ $P$(wc -l < $P) != run3 ] || exit 7; [ $P$(wc -l < $P) != warm1 ]",
        matrix={"P": ["run", "clean", "check", "warm", "fine"]},
        benchmark={"runs": 2, "warmup": 1, "clean": "[ $P != clean ] || exit 8", "check": "[ $P != check ] || exit 9"},
    )
    assert ending(record) == ("failed", "error", 8)
    assert record["message"] == "8 of 15 runs failed; warm-up 1 of 1, P=clean: clean on n1 exited with 8"
    codes = [[sample["exit_code"] for sample in point["samples"]] for point in record["points"]]
    assert codes == [[0, 7], [8, 8], [9, 9], [0, 0], [0, 0]]
    assert [point["state"] for point in record["points"]] == ["failed"] * 4 + ["succeeded"]
    mixed, never_run = record["points"][:2]
    assert mixed["usage"]["wall_s"] == mixed["samples"][0]["wall_s"]
    assert never_run["samples"][0]["wall_s"] is None


def test_a_run_leaves_nothing_to_the_next_but_what_setup_started_stays(target):
    record = target.run(
        setup="sleep 300 & export SERVER=$!",
        run="kill -0 $SERVER; trap '' TERM; setsid sleep 300 & echo $! > left",
        benchmark={"runs": 2, "check": "! kill -0 $(cat left)"},
    )
    assert states_of(record) == [["succeeded"] * 2]


def test_many_runs_leak_no_files(target):
    record = target.run(run="true", benchmark={"runs": 40, "check": 'ls /proc/$PPID/fd | wc -l >> "$MARKS/files"'})
    counts = list(map(int, target.marked("files")))
    assert (record["state"], len(counts)) == ("succeeded", 40)
    assert max(counts) <= counts[0] + 5


@pytest.mark.parametrize("how", ["cancel", "kill"])
def test_samples_outlive_the_attempt_and_the_run_that_was_cut_short_is_none(target, how):
    run = """echo $$ >> "$MARKS/ran"; trap 'exit 0' TERM; [ $(wc -l < "$MARKS/ran") -lt 4 ] || { sleep 300 & wait; }"""
    target.submit(run=run, matrix={"P": [1, 2]}, benchmark={"runs": 5})
    last = int(target.await_marks("ran", 4)[-1])
    assert states_of(target.record()) == [["succeeded"] * 2, ["succeeded"]]
    target.cancel(force=how == "kill")
    record = target.wait()
    assert (record["state"], states_of(record)) == ("cancelled", [["succeeded"] * 2, ["succeeded"]])
    eventually(lambda: not is_running(last))


@pytest.mark.slow
def test_a_user_sees_the_runs_on_one_host_of_a_group_and_then_the_report(user):
    file = user.job(
        run="sleep 0.1", target="pair", matrix={"P": ["<a>", "b"]}, benchmark={"runs": 2, "check": "echo fine"}
    )
    shown = user.jobyard("run", file).stdout
    assert re.search(r"\[check\] fine\n\[benchmark\] run 2 of 2, P=b: \d+\.\d+ s, \d+ MiB\n", shown)
    assert re.search(r"Ran on node01: .+\n\ncommand: sleep 0.1\nenv: +MARKS=.+\n\nP +runs +median", shown)
    user.jobyard("report", file, "-o", "page.html")
    page = (user.folder / "page.html").read_text()
    assert (page.count("<circle"), page.count("<polyline"), page.count("<a>")) == (4, 4, 0)


def test_a_report_has_the_command_the_env_and_the_date_and_no_secret(local_user):
    file = local_user.job(run=["test", "-n", "a b"], env={"FILES": "40"}, secrets=["WORD"], benchmark={"runs": 1})
    record = local_user.record("run", file, WORD="open-sesame")
    for format in FORMATS:
        text = html.unescape(local_user.jobyard("report", file, "--format", format, WORD="open-sesame").stdout)
        assert "test -n 'a b'" in text and "FILES" in text and record["started_at"][:10] in text
        assert "open-sesame" not in text
