"""What a site as it comes has in store: few DataNodes, its own authority, and containers of another account."""

import json
import os
import stat
import uuid
from pathlib import Path

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._operations import info
from clusters import mounts
from support.target import ending, until
from support.user import HOLD, User
from support.waiting import eventually
from support.yarn import closed_to_containers, tunnel


def fetched(edge):
    return {file["name"]: Path(file["path"]).read_text() for file in edge.call(info.outputs, outputs=None)["files"]}


def run_in_steps(edge, **fields):
    """Each line reaches HDFS before the next is written."""
    steps = [f"echo step {number}; {until(f'seen-{number}')}" for number in range(4)]
    edge.submit(run="\n".join([*steps, "echo 42 > result"]), outputs=["result"], **fields)
    for number in range(4):
        eventually(lambda number=number: edge.output().count(b"\n") > number)
        edge.mark(f"seen-{number}")
    assert edge.wait()["state"] == "succeeded"
    assert edge.output() == b"step 0\nstep 1\nstep 2\nstep 3\n"
    assert fetched(edge) == {"result": "42\n"}


def test_a_log_grows_with_fewer_data_nodes_than_replicas(edge, yarn):
    run_in_steps(edge)
    listing = yarn.webhdfs("GET", f"{yarn.folders(edge.name)[0]}/attempt-1", "LISTSTATUS")["FileStatuses"]
    pieces = [each for each in listing["FileStatus"] if each["pathSuffix"].startswith("log")]
    assert {each["replication"] for each in pieces} == {3} and len(pieces) < 4


def test_an_erasure_coded_folder_serves_for_staging(edge, yarn):
    folder = f"/user/{yarn.settings['user']}/{edge.name}"
    yarn.webhdfs("PUT", folder, "MKDIRS", yarn.settings["user"])
    yarn.webhdfs("PUT", "/", "ENABLEECPOLICY&ecpolicy=XOR-2-1-1024k")
    yarn.webhdfs("PUT", folder, "SETECPOLICY&ecpolicy=XOR-2-1-1024k")
    run_in_steps(edge, yarn={"staging": folder})
    (own,) = yarn.hdfs(folder)
    assert yarn.webhdfs("GET", f"{folder}/{own}/record/outcome.json", "GETFILESTATUS")["FileStatus"]["ecBit"]


@pytest.mark.slow
def test_a_data_node_that_has_just_died_costs_nothing(edge, yarn):
    """The NameNode goes on offering it."""
    with yarn.without("datanode-1"):
        run_in_steps(edge)


def test_a_data_nodes_passing_error_loses_no_outputs(edge, yarn):
    """With its HTTP port open and the pipelines shut, a DataNode answers 403."""
    edge.submit(run=f'echo 42 > result; touch "$MARKS/up"; {until("finish")}; echo last', outputs=["result"])
    eventually(lambda: edge.record()["state"] == "running")
    ports = [yarn.port(name, "hdfs-site", "dfs.datanode.address") for name in ("datanode-1", "datanode-2")]
    logs = [yarn.path / f"log/datanode-{number}.log" for number in (1, 2)]
    sizes = [log.stat().st_size for log in logs]
    with closed_to_containers(*ports):
        edge.mark("finish")
        eventually(
            lambda: any(b"/outputs/.draft" in log.read_bytes()[size:] for log, size in zip(logs, sizes, strict=True))
        )
    assert edge.wait()["state"] == "succeeded"
    assert (edge.output(), fetched(edge)) == (b"last\n", {"result": "42\n"})


def test_a_log_that_the_first_release_has_written_is_read(edge, yarn):
    edge.run(run="echo kept")
    attempt = f"{yarn.folders(edge.name)[0]}/attempt-1"
    (piece,) = [name for name in yarn.hdfs(attempt) if name.startswith("log")]
    yarn.webhdfs("PUT", f"{attempt}/{piece}", f"RENAME&destination={attempt}/log")
    assert edge.output() == b"kept\n"


def test_webhdfs_on_the_targets_loopback_is_not_sought_there_by_the_nodes(edge, yarn):
    with tunnel(int(yarn.settings["webhdfs"].rpartition(":")[2])) as port, closed_to_containers(port):
        assert edge.run(run="echo found", yarn={"webhdfs": f"https://localhost:{port}"})["state"] == "succeeded"
        assert edge.output() == b"found\n"


def test_a_master_that_cannot_reach_the_name_node_fails_with_the_cause(edge, yarn):
    edge.variables["jobyard_timeouts"]["silence"] = "3s"
    with closed_to_containers(int(yarn.settings["webhdfs"].rpartition(":")[2])):
        record = edge.run(run="true")
    assert ending(record)[:2] == ("failed", "error")
    assert f"HDFS does not answer ({yarn.settings['webhdfs']}: Connection refused)" in record["message"]


def test_a_master_that_cannot_reach_a_data_node_fails_with_the_cause(edge, yarn):
    edge.variables["jobyard_timeouts"]["silence"] = "3s"
    ports = [yarn.port(f"datanode-{number}", "hdfs-site", "dfs.datanode.https.address") for number in (1, 2)]
    with closed_to_containers(*ports):
        record = edge.run(run="true")
    assert (record["reason"], "The HDFS DataNode 127.0.2." in record["message"]) == ("error", True)


def test_the_backend_is_all_that_an_edge_node_needs_and_yarn_logs_has_the_output(yarn, tmp_path):
    inventory = json.loads(yarn.inventory.read_text())
    del inventory["all"]["hosts"]["yarn"]["jobyard_yarn"]
    (tmp_path / "inventory.yml").write_text(json.dumps(inventory))
    user = User(tmp_path / "laptop", tmp_path / "inventory.yml")
    run = f'set -e; mkdir -p ~/.cache/torch; echo "$(id -un) for $HADOOP_USER_NAME"; echo "$TOKEN" >&2; {HOLD}'
    try:
        file = user.job(run=run, secrets=["TOKEN"], target="yarn")
        record = user.record("run", "-d", file, TOKEN="hunter2-hunter2")
        eventually(lambda: "*" in user.jobyard("logs", file).stdout)
    finally:
        user.close_connections()
    shown = yarn.container_logs(record["native_id"])  # After the end, it needs the site's log aggregation.
    assert "hadoop for researcher\n********\n" in shown and "hunter2" not in shown
    user.finish()
    assert (yarn.final_status(record), yarn.applications(user.name)[0]["user"]) == ("SUCCEEDED", "researcher")


def test_a_checkpoint_in_jobyard_data_passes_between_the_two_accounts(user, yarn, tmp_path):
    data = tmp_path / "data"
    site = ["-t", "yarn", "-e", json.dumps({"jobyard_data": str(data)})]
    (user.folder / "code").write_text("first\n")
    run = "mkdir -p -m 700 saved; (umask 077; cat code >> saved/state)"
    hooks = {"before_submit": "umask 077; mkdir -p made; echo > made/by-hook"}
    file = user.job(run=f"{run}; rm made/by-hook", workdir=".", resume=True, outputs=["saved/*"], hooks=hooks)
    assert "JOB_DIR is open" in user.jobyard("run", file, *site).stderr
    (user.folder / "code").write_text("second\n")
    folder = Path(user.record("run", file, *site)["job_dir"])
    user.jobyard("fetch", file, *site, "-o", "results")
    assert (user.folder / "results" / user.name / "saved/state").read_text() == "first\nsecond\n"
    assert (folder / "saved/state").stat().st_uid == mounts.SERVICE_UID
    assert {stat.S_IMODE(each.stat().st_mode) for each in folder.parents if each.is_relative_to(data)} == {0o711}
    user.jobyard("remove", user.name, "--purge", *site)
    assert not folder.exists()


def test_a_jobyard_data_that_containers_cannot_reach_is_refused(edge, open_folder):
    (open_folder / "private").mkdir(mode=0o700)
    edge.variables["jobyard_data"] = str(open_folder / "private/data")
    with pytest.raises(InvalidJob, match=f"cannot pass through {open_folder}/private"):
        edge.submit(run="true")
    assert os.listdir(open_folder / "private") == []


def test_the_first_user_of_a_teams_staging_does_not_lock_it(edge, yarn):
    common = f"/tmp-{uuid.uuid4().hex}"
    yarn.webhdfs("PUT", common, "MKDIRS&permission=1777")
    for user in ("first", "second"):
        edge.name += "x"
        edge.submit(run="true", yarn={"user": user, "staging": f"{common}/team/jobyard"})
    assert list(yarn.hdfs(f"{common}/team/jobyard").values()) == ["700", "700"]
