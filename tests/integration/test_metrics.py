"""A job's metrics on plain hosts, each of which has a disk of its own."""

import csv
import io
import json
import os
import re
import signal
from pathlib import Path

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._operations import metrics
from ansible_collections.jobyard.core.plugins.module_utils._store import files
from jobyard import runner
from support.cluster import built
from support.engine import Play
from support.metrics import check_a_sweep_of_gangs, line, numbers
from support.target import until
from support.user import HOLD
from support.waiting import eventually

pytest_plugins = ["support.target"]
MARK = 'echo >> "$MARKS/ran"'


def test_a_sweep_of_gangs(target):
    target.pool = 3
    check_a_sweep_of_gangs(target, parallel=2)


def test_a_runs_numbers_stay_its_own_when_later_runs_use_its_folder(target):
    (target.folder / "m.json").write_text('{"loss": 0}\n')
    fields = {"run": f'[ -z "$(cat "$MARKS/loss")" ] || {line(loss="$(cat $MARKS/loss)")}', "workdir": "."}
    for loss in ("", "5", "", "7"):
        (target.marks / "loss").write_text(loss)
        target.run(**fields, metrics="m.json", again=True)
    records = [target.record(number) for number in (1, 2, 3, 4)]
    assert len({record["job_dir"] for record in records}) == 1
    assert [record["metrics"] for record in records] == [{}, {"loss": 5}, {}, {"loss": 7}]
    assert ["was there before" in record["metrics_message"] for record in records] == [True, False, True, False]


def test_no_file_fails_its_point_and_each_is_explained(target):
    writers = {
        "true": "has not been written",
        "mkfifo m.json": "is not a regular file",
        "echo '{\"a\":' > m.json": "is half written",
        "truncate -s 10G m.json": "is larger than 1 MiB",
        line(a="NaN"): "a is NaN",
        line(**{"$TOKEN": "[]"}): "******** is left out",
    }
    secret = {"secrets": ["TOKEN"], "secret_values": {"TOKEN": "s3cr3t"}}
    record = target.run(run='eval "$WRITE"', matrix={"WRITE": list(writers)}, metrics="m.json", parallel=3, **secret)
    assert record["state"] == "succeeded"
    for point, said in zip(record["points"], writers.values(), strict=True):
        assert said in point["metrics_message"]


def test_further_attempts_continue_the_numbers_and_the_curves(target):
    first, second = f"{line(step=1, loss=9)}; {line(step=2, loss=8)}", f"rm m.json; {line(step=2, loss=7)}"
    run = f"case $JOB_ATTEMPT in 1) {first}; exit 1;; 2) {second}; {line(step=3, loss=6)}; exit 1;; esac"
    record = target.run(run=run, retry={"error": 2}, metrics="m.json")
    assert (record["metrics"], record["metrics_message"]) == ({"step": 3, "loss": 6}, "they are from attempt 2")
    (curves,) = target.call(metrics.curves, run_path=str(target.stored().path), places=[0])["curves"]
    assert curves["lines"] == {"loss": [[1, 9], [2, 7], [3, 6]]}


def test_a_run_that_is_lost_keeps_what_was_read_while_it_ran(target):
    target.submit(run=f"{line(loss=4)}; {until('never')}", metrics="m.json")
    eventually(lambda: target.record()["metrics"] == {"loss": 4})
    os.kill(target.supervisor()[1], signal.SIGKILL)
    record = target.wait()
    assert (record["reason"], record["metrics"]) == ("lost", {"loss": 4})
    assert "may not be the last" in record["metrics_message"]


def test_reused_points_keep_their_numbers_and_cost_no_further_read(target, monkeypatch):
    target.run(run=line(loss="$N"), matrix={"N": [1, 2]}, metrics="m.json")
    for file in target.path.glob("homes/*/data/**/m.json"):
        file.unlink()
    assert numbers(target.run(run=line(loss="$N"), matrix={"N": [3, 2, 1]}, metrics="m.json")) == [3, 2, 1]
    opened, read = [], files.read
    monkeypatch.setattr(files, "read", lambda path, *kind: opened.append(path) or read(path, *kind))
    target.record()
    assert [path for path in opened if "metrics" in path.name and "task-" in str(path)] == []


def test_a_file_that_is_named_afterwards_is_read_on_the_host_that_has_it(target):
    play = Play(target)
    job = {"name": "job", "run": f"{MARK}; {line(loss='$N')}", "matrix": {"N": [1, 2, 3]}}
    (record,) = play.run(job).records
    assert len({point["hosts"][0] for point in record["points"]}) > 1 and record["metrics"] == {}
    (record,) = play.run({**job, "metrics": "typo.json"}).records
    assert record["points"][1]["metrics_message"] == "typo.json is not there"
    (record,) = play.run({**job, "metrics": {"file": "m.json", "best": "-loss"}}).records
    assert (numbers(record), record["metrics"], record["changed"]) == ([1, 2, 3], {"loss": 3}, False)
    assert (numbers(target.record()), len(target.marked("ran"))) == ([1, 2, 3], 3)


def test_a_sweep_that_grows_and_names_the_file_has_all_numbers(target):
    job = {"name": "job", "run": line(loss="$N")}
    Play(target).run({**job, "matrix": {"N": [1, 2]}})
    (record,) = Play(target).run({**job, "matrix": {"N": [3, 2, 1]}, "metrics": "m.json"}).records
    assert (numbers(record), [point["run_number"] for point in record["points"]]) == ([3, 2, 1], [2, 1, 1])


def test_a_shipped_file_that_is_named_afterwards_does_not_count(target):
    (target.folder / "m.json").write_text('{"loss": 0}')
    job = {"name": "job", "run": "true", "workdir": "."}
    Play(target).run(job)
    (record,) = Play(target).run({**job, "metrics": "m.json"}).records
    assert record["metrics"] == {} and "it was shipped" in record["metrics_message"]


def test_an_earlier_runs_file_that_is_named_afterwards_does_not_count(target):
    job = {"name": "job", "run": f"[ -e m.json ] || {{ {line(loss=1)}; exit 1; }}"}
    assert [target.run(**job)["state"] for _ in range(2)] == ["failed", "succeeded"]
    (record,) = Play(target).run({**job, "metrics": "m.json"}).records
    assert (record["metrics"], record["metrics_message"]) == ({}, "m.json does not count: run 1 wrote it")


def test_a_file_that_is_named_afterwards_has_its_secrets_masked(target):
    target.variables["TOKEN"] = "s3cr3t"
    both = line(**{"$TOKEN": 1, "list-$TOKEN": "[]"})
    job = {"name": "job", "run": f"{both}; {both}", "secrets": ["TOKEN"]}
    Play(target).run(job)
    (record,) = Play(target).run({**job, "metrics": "m.json"}).records
    (curves,) = target.call(metrics.curves, run_path=str(target.stored().path), places=[0])["curves"]
    assert (record["metrics"], list(curves["lines"])) == ({"********": 1}, ["********"])
    assert "list-******** is left out" in record["metrics_message"]


@pytest.mark.parametrize("older", ["run", "shipped"])
def test_a_file_that_is_named_afterwards_has_no_curves_if_older_lines_may_be_in_it(target, older):
    job = {"name": "job", "run": f"{line(loss=2)}; {line(loss=1)}", "workdir": "."}
    if older == "run":
        Play(target).run(job)
    else:
        (target.folder / "m.json").write_text('{"loss": 9}\n')
    Play(target).run(job, again=True)
    (record,) = Play(target).run({**job, "metrics": "m.json"}).records
    assert record["metrics"] == {"loss": 1} and "there are no curves" in record["metrics_message"]
    path = target.stored().job.run(record["run_number"]).path
    assert target.call(metrics.curves, run_path=str(path), places=[0])["curves"] == [None]


def test_a_retry_has_the_field_that_the_active_run_was_given(target):
    job = {"run": f"{until('go')}; {line(loss=1)}; [ -e tried ] || {{ touch tried; exit 1; }}"}
    target.submit(**job)
    assert "named after the submit" in target.submit(**job, metrics="m.json")["metrics_message"]
    target.mark("go")
    target.wait()
    (record,) = Play(target).retry("n1").records
    assert (record["run_number"], record["metrics"]) == (2, {"loss": 1})


def test_the_oldest_python_reads_the_file(target):
    target.variables["jobyard_python"] = str(built("python3.8/bin/python"))
    record = target.run(run=f"{line(loss=2)}; {line(loss=1, acc='NaN')}", metrics="m.json")
    assert (record["metrics"], target.stored().intent["python"]) == (
        {"loss": 1, "acc": None},
        target.variables["jobyard_python"],
    )


def test_points_that_start_in_one_folder_must_write_into_their_own(target):
    fields = {"run": f'cd "$JOB_DIR"; {line(loss="$N")}', "chdir": str(target.folder), "matrix": {"N": [1, 2]}}
    with pytest.raises(InvalidJob, match=r'would write the same file. Have each write "\$JOB_DIR/m.json"'):
        target.submit(**fields, metrics="m.json")
    assert numbers(target.run(**fields, metrics="$JOB_DIR/m.json")) == [1, 2]


def test_the_commands_show_sort_and_fetch_the_best_point(local_user):
    user = local_user
    run = f"echo $N > model.txt; touch other; {line(acc='$N')}; [ $N != 9 ] || {{ {HOLD}; exit 1; }}"
    job = user.job(run=run, matrix={"N": [2, 9, 3, 1]}, parallel=4, metrics="m.json")
    terminal = user.on_terminal("run", job)
    terminal.expect("so far, highest acc 3 at N=3")
    user.finish()
    terminal.expect("Metrics: highest acc 3 at N=3.")
    terminal.read()

    rows = csv.DictReader(io.StringIO(user.jobyard("report", job, "--sort=-acc", "--format", "csv").stdout))
    assert [row["metrics.acc"] for row in rows] == ["3", "2", "1", "9"]
    said = user.jobyard("fetch", user.name, "*.txt", "--best=-acc").stderr
    assert "Chose the highest acc 3 at N=3." in said and "1 of 4 points took no part" in said
    fetched = user.folder / user.name
    assert list(fetched.glob("*/*")) == [fetched / "N=3/model.txt"]
    assert "By its name" not in said
    said = user.jobyard("fetch", user.name, "*.txt", "--best", "acc").stderr
    assert "lowest acc 1 at N=1." in said and "the highest acc is the best. For that, give --best=-acc." in said
    assert 'Did you mean "acc"' in user.jobyard("fetch", job, "other", "--best", "ac", exits=2).stderr


def test_python_takes_globs_and_fetches_exactly_the_best_point(tmp_path, monkeypatch):
    monkeypatch.setenv("JOBYARD_HOME", str(tmp_path / "home"))
    matrix = [{"A": 1, "B": 5}, {"A": 1}, {"A": 2, "B": 3}]  # The second's values are also the first's.
    run = f"echo $A$B > model.txt; {line(loss=99)}; {line(loss='${B:-0}')}"
    with runner.connect() as yard:
        job = yard.run({"name": "job", "run": run, "matrix": matrix, "metrics": "m.json", "parallel": 3})
        folder = job.fetch(tmp_path, outputs="*.txt", best="loss")
        assert list(tmp_path.glob("job/*/*")) == [folder / "model.txt"] == [tmp_path / "job/A=1/model.txt"]
        assert (job.fetch(tmp_path, outputs=["m.*"]) / "A=2,B=3/m.json").exists()
        assert job.report("html", sort="loss").count('class="curve c') == 3
        assert numbers(job.record) == [5, 0, 3]
        with pytest.raises(runner.InvalidJob, match="does not lie inside"):
            job.fetch(tmp_path, outputs=["../*"])


def test_the_playbook_sorts_and_fetches_globs_of_the_best_point(local_user):
    user = local_user
    run = f"echo $N > model.txt; touch other; {line(acc='$N')}"
    user.jobyard("run", user.job(run=run, matrix={"N": [2, 3, 1]}, parallel=3, metrics="m.json", outputs=["other"]))

    def play(**variables):
        given = json.dumps({"job_file": "job.yml", **variables})
        return user.call("ansible-playbook", "jobyard.core.job_info", "-v", "-e", given).stdout

    assert re.findall(r'"params": {"N": "(.)"}', play(job_sort="-acc"))[:3] == ["3", "2", "1"]
    play(job_best="-acc", job_outputs=["*.txt"], job_dest="out")
    assert list(user.folder.glob("out/*/*/*")) == [user.folder / "out" / user.name / "N=3/model.txt"]


@pytest.mark.slow
def test_the_module_fetches_the_best_point_from_the_host_that_ran_it(user):
    run = f"echo $N > model.txt; {line(acc='$N')}"
    user.jobyard("run", user.job(run=run, target="pair", matrix={"N": [1, 2]}, metrics="m.json"))
    task = {"jobyard.core.job_info": {"name": user.name, "best": "-acc", "outputs": ["*.txt"], "dest": "out"}}
    user.play([{"hosts": "pair", "gather_facts": False, "tasks": [task]}])
    assert [path.relative_to(user.folder) for path in user.folder.glob("out/*/*/*")] == [
        Path("out", user.name, "N=2/model.txt")
    ]
