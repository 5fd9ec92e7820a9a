import re
import socket

from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.doctor import YarnChecks
from support.doctor import diagnosis, traces, verdicts


def test_a_sound_cluster_passes_and_keeps_nothing(user, yarn):
    home = f"/user/{yarn.settings['user']}"
    before = yarn.hdfs(home)
    found = diagnosis(user, "-t", "yarn", exits=0, jobyard_yarn={**yarn.settings, "staging": f"{home}/not/yet"})
    assert {check: each["status"] for (_, check), each in found.items()}.items() >= {
        ("yarn", "ok"),
        ("hdfs", "ok"),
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


def test_what_keeps_hadoop_from_running_a_job_is_named(edge):
    def examined(**settings):
        return YarnChecks().examine({**edge.site(), "yarn": edge.site()["yarn"] | settings}, {"name": "trial"}, {})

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
