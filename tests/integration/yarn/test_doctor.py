import json
import re
import socket

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.doctor import YarnChecks
from support.doctor import diagnosis, traces, verdicts
from support.ssh_alias import Newcomer

STATIC_USER = "org.apache.hadoop.http.lib.StaticUserWebFilter"
CROSS_ORIGIN = "org.apache.hadoop.security.HttpCrossOriginFilterInitializer"


def test_a_sound_cluster_passes_and_keeps_nothing(user, yarn):
    home = f"/user/{yarn.settings['user']}"
    before = yarn.hdfs(home)
    found = diagnosis(user, "-t", "yarn", exits=0, jobyard_yarn={**yarn.settings, "staging": f"{home}/not/yet"})
    assert {check: each["status"] for (_, check), each in found.items()}.items() >= {
        ("yarn", "ok"),
        ("hdfs", "ok"),
        ("submit", "ok"),
        ("logout", "ok"),
    }
    assert re.fullmatch(r"Hadoop 3\.\d+\.\d+ answers; \d nodes? for jobs", found["yarn", "yarn"]["message"])
    assert yarn.hdfs(home) == before


def test_a_job_runs_and_is_cleared_away(user, yarn, tmp_path):
    staging = f"/user/{yarn.settings['user']}/{user.name}"
    variables = {"jobyard_home": str(tmp_path / "store"), "jobyard_yarn": {**yarn.settings, "staging": staging}}
    found = diagnosis(user, "-t", "yarn", "--job", "--timeout", "4m", exits=0, **variables)
    assert found["yarn", "job"]["status"] == "ok"
    assert not traces(tmp_path / "store") and not yarn.hdfs(staging)


@pytest.fixture
def examined(edge):
    def examine(**settings):
        return YarnChecks().examine({**edge.site(), "yarn": edge.site()["yarn"] | settings}, {"name": "trial"}, {})

    return examine


def test_what_keeps_hadoop_from_running_a_job_is_named(edge, examined):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = [f"http://127.0.0.1:{closed.getsockname()[1]}"]
        assert verdicts(examined(resource_managers=nowhere)) == {"yarn": "failed", "hdfs": "ok"}
        assert verdicts(examined(webhdfs=nowhere)) == {"yarn": "ok", "hdfs": "failed"}
    manager, hdfs = examined(node_label="none", user="stranger", staging="/forbidden")
    assert manager["status"] == "failed" and "0 nodes" in manager["message"]
    assert hdfs["status"] == "failed" and "Permission denied" in hdfs["message"]
    unset = YarnChecks().examine({**edge.site(), "yarn": {}}, {"name": "trial"}, {})
    assert verdicts(unset) == {"yarn": "warning", "hdfs": "warning"}


def test_the_queue_is_tried(examined):
    unknown, small = examined(queue="nowhere")[-1], examined(queue="small")[-1]
    assert (unknown["status"], "unknown queue: nowhere" in unknown["message"]) == ("failed", True)
    assert (small["status"], "up to 1024M" in small["message"]) == ("warning", True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"yarn.webapp.enable-rest-app-submissions": "false"}, "App submission via REST is disabled"),
        ({"fs.defaultFS": "viewfs://lake"}, "fs.defaultFS is viewfs://lake"),
    ],
)
def test_a_site_that_can_take_no_job_fails(yarn, examined, setting, cause):
    with yarn.manager_with(setting):
        finding = examined()[-1]
    assert finding["status"] == "failed" and cause in finding["message"] + finding["mend"]


@pytest.mark.slow
def test_an_application_that_becomes_dr_whos_is_caught(edge, yarn, examined):
    with yarn.manager_with({"hadoop.http.filter.initializers": f"{STATIC_USER},{CROSS_ORIGIN}"}):
        finding, record = examined()[-1], edge.run(run="true")
    assert (finding["status"], record["reason"]) == ("failed", "error")
    assert "as dr.who" in finding["message"] and "as dr.who" in record["message"]


@pytest.mark.slow
def test_the_clients_configuration_serves_where_only_administrators_may_read_the_clusters(edge, yarn, examined):
    closed = {
        "hadoop.security.authorization": "true",
        "hadoop.security.instrumentation.requires.admin": "true",
        "yarn.admin.acl": "yarn",
        "yarn.acl.enable": "true",
    }
    with yarn.manager_with(closed):
        finding = examined()[-1]
        assert finding["status"] == "failed" and "HADOOP_CONF_DIR" in finding["mend"]
        edge.variables["jobyard_env"]["HADOOP_CONF_DIR"] = str(yarn.path / "etc/client")
        assert edge.run(run="true")["state"] == "succeeded"


def test_init_finds_the_cluster_through_the_login_profile(yarn, tmp_path):
    authority = json.dumps({"jobyard_env": yarn.variables["jobyard_env"]})
    with Newcomer(tmp_path / "laptop", yarn, edge="127.0.0.2") as newcomer:
        result = newcomer.json("init", "edge", "-e", authority)
    assert newcomer.entry("edge") == {"jobyard_backend": "yarn"}
    assert {each["check"] for each in result["findings"] if each["status"] == "ok"} >= {"yarn", "hdfs", "submit"}
