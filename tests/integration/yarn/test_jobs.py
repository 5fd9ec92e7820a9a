import json
import urllib.error
from pathlib import Path

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._operations import info, removal
from support.cluster import built
from support.sweeps import COUNTED, most_at_once
from support.target import ending, until
from support.waiting import eventually

AWKWARD = [
    '{"a": {"b": [1, {"c": "}}"}]}}',
    'it\'s "quoted"',
    "$HOME `id` $(id) {{HOME}} <LOG_DIR> <CPS>",
    "a\nb\\ é",
    "",
]


def test_a_gang_gets_text_as_typed_and_yarn_reports_its_success(edge, yarn):
    """On the oldest Python that nodes may have."""
    edge.variables["jobyard_python"] = str(built("python3.8/bin/python"))
    show = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)]))"
    env = {f"V{index}": text for index, text in enumerate(AWKWARD)}
    record = edge.run(run=["python3", "-c", show, *AWKWARD], env=env, nodes=2, procs=2, yarn={"queue": "other"})
    assert ending(record) == ("succeeded", None, 0)
    for rank in range(4):
        arguments, variables = json.loads(edge.output(str(rank)))
        assert arguments == AWKWARD
        assert {name: variables[name] for name in env} == env
        assert (variables["RANK"], variables["WORLD_SIZE"]) == (str(rank), "4")
        assert variables["MASTER_ADDR"] == record["hosts"][0]
    assert yarn.final_status(record) == "SUCCEEDED"
    assert not edge.submit(run=["python3", "-c", show, *AWKWARD], env=env, nodes=2, procs=2)["changed"]
    assert [each["queue"] for each in yarn.applications(edge.name)] == ["root.other"]


def test_a_failing_rank_stops_all_and_runs_once(edge, yarn):
    run = f"""echo $RANK >> "$MARKS/ran"
        [ $RANK = 1 ] || {{ trap '' TERM; setsid sleep 300 & touch "$MARKS/up"; wait; }}
        {until("up")}; echo out of luck; exit 7"""
    record = edge.run(run=run, nodes=2, retry={"lost": 1})
    assert ending(record) == ("failed", "error", 7)
    assert (record["failed_rank"], record["log_tail"]) == (1, ["out of luck"])
    assert edge.processes() == []
    assert yarn.final_status(record) == "FAILED"
    assert sorted(edge.marked("ran")) == ["0", "1"]


def test_staging_is_private_and_loses_its_code_and_secrets(edge, yarn):
    (edge.folder / "data").write_text("shipped\n")
    run = f'cat data; echo "$TOKEN"; echo "$TOKEN" > "$MARKS/token"; {until("finish")}'
    edge.submit(run=run, workdir=".", secrets=["TOKEN"], secret_values={"TOKEN": "hunter2-hunter2"})
    eventually(lambda: edge.output() == b"shipped\n********\n")
    eventually(lambda: edge.record()["state"] == "running")  # The start reaches HDFS apart from the log.
    assert edge.await_marks("token") == ["hunter2-hunter2"]
    (folder,) = yarn.folders(edge.name)
    assert yarn.hdfs(f"{folder}/code")["secrets.json"] == "600"
    assert len(list(edge.home().glob("snapshots/*"))) == 1 and "snapshot.tar.gz" in yarn.hdfs(f"{folder}/code")
    with pytest.raises(urllib.error.HTTPError, match="403"):
        yarn.hdfs(folder, user="neighbour")
    places = [edge.home(), yarn.path / "log", *(yarn.path / "scratch/hadoop").glob("nodemanager-*")]
    kept = [path for place in places for path in place.rglob("*") if path.is_file()]
    assert [path for path in kept if b"hunter2" in path.read_bytes()] == []

    edge.mark("finish")
    eventually(lambda: "code" not in yarn.hdfs(folder))  # With nobody asking after it.
    assert edge.wait()["state"] == "succeeded"
    assert edge.output() == b"shipped\n********\n"
    edge.call(removal.prune, names=None, older_than=3600, purge=False)
    assert yarn.folders(edge.name) == [folder]
    edge.call(removal.prune, names=None, older_than=-60, purge=False)
    assert yarn.folders(edge.name) == [] and list(edge.home().glob("snapshots/*")) == []


def test_attempts_have_their_own_logs_and_the_last_gives_the_outputs(edge):
    run = 'echo attempt $JOB_ATTEMPT; mkdir out; echo $RANK | tee out/both > "out/rank $RANK"; [ $JOB_ATTEMPT = 2 ]'
    record = edge.run(run=run, nodes=2, retry={"error": 1}, outputs=["out/*"])
    assert (record["state"], record["attempt"], record["job_dir"]) == ("succeeded", 2, None)
    assert edge.output(attempt=2) == b"attempt 2\n"
    assert b"attempt 1\n" in (edge.output("0"), edge.output("1"))
    listing = edge.call(info.outputs, outputs=None)
    fetched = {file["name"]: Path(file["path"]).read_text() for file in listing["files"]}
    assert fetched == {"out/both": "0\n", "out/both@node1": "1\n", "out/rank 0": "0\n", "out/rank 1": "1\n"}


def test_outputs_that_cannot_be_saved_fail_the_job(edge):
    record = edge.run(run='touch model; mkdir "$JOB_DIR/../../outputs.tar"', outputs=["model"])
    assert ending(record) == ("failed", "error", None)
    assert "its outputs were not saved" in record["message"]
    assert "outputs.tar" in record["message"]


def test_a_shared_job_dir_carries_a_checkpoint_to_the_next_attempt(edge, open_folder):
    edge.variables["jobyard_data"] = str(open_folder / "shared")
    run = "[ ! -e saved ] || exec touch $JOB_DONE_FILE; trap 'touch saved; exit' USR1; sleep 300 & wait"
    record = edge.run(run=run, time="1m", checkpoint={"before": "58s", "signal": "USR1"}, retry={"timeout": 1})
    assert [each["reason"] for each in record["attempts"]] == ["timeout", None]
    assert record["job_dir"].startswith(str(open_folder / "shared"))


def test_a_cancel_gives_the_ranks_their_time_to_stop(edge, yarn):
    edge.submit(run="""trap 'sleep 0.5; echo saved; exit' TERM; echo >> "$MARKS/up"; sleep 300 & wait""", nodes=2)
    edge.await_marks("up", 2)
    eventually(lambda: edge.record()["state"] == "running")
    (record,) = edge.cancel()
    assert record["state"] == "cancelled"
    assert edge.processes() == []
    assert edge.output("1") == b"saved\n"
    assert yarn.final_status(record) == "KILLED"


def test_a_cancel_before_the_master_starts_runs_nothing(edge, yarn):
    edge.variables["jobyard_python"] = str(edge.path / "slow")
    (edge.path / "slow").write_text(f'#!/bin/sh\nMARKS={edge.marks}\n{until("go")}\nexec python3 "$@"\n')
    (edge.path / "slow").chmod(0o755)
    edge.submit(run='touch "$MARKS/ran"')
    assert edge.record()["message"].startswith("waiting in queue")
    (record,) = edge.cancel()
    assert record["state"] == "cancelled"
    assert yarn.final_status(record) == "KILLED"
    assert yarn.folders(edge.name) == []


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"resources": {"memory": "5G"}}, "resources.memory: 5120M is more than YARN's maximum of 4096M"),
        ({"resources": {"cpus": 5}}, "resources.cpus: 5 is more than YARN's maximum of 4"),
        ({"resources": {"gpus": 1}}, "resources.gpus: 1 is more than YARN's maximum of 0"),
        ({"yarn": {"queue": "nowhere"}}, "unknown queue: nowhere"),
        ({"yarn": {"node_label": "gpu"}}, "label"),
        ({"yarn": {"staging": "/not-mine"}}, "HDFS says: Permission denied"),
        ({"time": "1h", "checkpoint": {"before": "1m"}}, "checkpoint: on YARN, JOB_DIR is scratch"),
        ({"resume": True}, "resume: on YARN, JOB_DIR is scratch"),
        ({"if_active": "queue", "matrix": {"A": [1]}}, "if_active: on YARN, a queued sweep"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_nothing(edge, yarn, fields, cause):
    with pytest.raises(InvalidJob, match=cause):
        edge.submit(run="true", **fields)
    assert edge.call(info.all_jobs)["records"] == []
    assert yarn.folders(edge.name) == []


def test_a_check_shows_the_request_and_sends_nothing(edge, yarn):
    request = edge.submit(run="true", nodes="all", resources={"memory": "1G"}, check=True)["request"]
    assert request["containers"] == {"count": 2, "memory_mb": 1024, "vcores": 1, "gpus": 0, "node_label": None}
    assert request["application"]["application-name"] == edge.name
    assert (yarn.applications(edge.name), yarn.folders(edge.name)) == ([], [])
    with pytest.raises(InvalidJob, match="maximum"):
        edge.submit(run="true", resources={"memory": "1T"}, check=True)


def test_addresses_are_tried_in_turn_and_a_wrong_one_is_named(edge, yarn):
    closed, settings = "http://127.0.0.1:1", yarn.settings  # Nothing listens there in this namespace.
    second = {"resource_managers": [closed, *settings["resource_managers"]], "webhdfs": [closed, settings["webhdfs"]]}
    assert (
        edge.run(run="echo found", yarn={**second, "staging": f"/user/{settings['user']}/else/where"})["exit_code"] == 0
    )
    assert edge.output() == b"found\n"
    with pytest.raises(InvalidJob, match=f"Check that {settings['webhdfs'][8:]} is its web address"):
        edge.submit(run="true", yarn={"resource_managers": settings["webhdfs"]})


def test_a_sweep_is_one_application_whose_points_are_gangs(edge, yarn):
    gate = 'until [ $(grep -c + "$MARKS/count") -ge 2 ]; do sleep 0.1; done'
    run = f"""[ $RANK = 0 ] || exit 0; {COUNTED.format(gate)}; echo "point $N" | tee out
        [ $N != 1 ] || [ $JOB_ATTEMPT = 2 ]; [ $N != 2 ] || [ -e "$MARKS/mended" ]"""
    job = {"run": run, "matrix": {"N": [0, 1, 2]}, "parallel": 2, "nodes": 2, "retry": {"error": 1}, "outputs": ["out"]}
    record = edge.run(**job, resources={"memory": "512M"})
    states = [(point["state"], point["attempt"], point["last_line"]) for point in record["points"]]
    assert states == [("succeeded", 1, None), ("succeeded", 2, None), ("failed", 2, "point 2")]
    assert most_at_once(edge.marked("count")) == 2
    assert yarn.final_status(record) == "FAILED"

    edge.mark("mended")
    record = edge.run(**job)
    assert (record["counts"]["succeeded"], edge.marked("count").count("+")) == (3, 6)
    assert len(yarn.applications(edge.name)) == 2
    points = [[each["params"]["N"], each["run_number"], each["params"]] for each in record["points"]]
    files = edge.call(info.outputs, outputs=None, points=points)["files"]
    assert {file["name"]: Path(file["path"]).read_text() for file in files} == {
        f"{n}/out": f"point {n}\n" for n in range(3)
    }
