"""Where a DML script's paths lead, under the real SystemDS."""

from pathlib import Path

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._machine import hadoop_conf
from ansible_collections.jobyard.core.plugins.module_utils._operations import info
from support.cluster import built, systemds
from support.memory import AUTO
from support.yarn import yarn_cluster

pytest_plugins = ["support.target"]

WRITE = """
X = matrix("1 2", rows=1, cols=2)
write(X, $1, format="csv")
write(X, $2, format="csv")
write(X, $3, format="binary")
"""
ADD = """
A = read($1)
B = read($2)
C = matrix(0, rows=1, cols=2)
parfor (i in 1:2) { C[1, i] = A[1, i] + B[1, i] }
write(C, $3, format="csv")
"""
FAILOVER = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
ONCE, TWICE = "1.0,2.0\n", "2.0,4.0\n"


def run_dml(target, script, dml, **fields):
    (target.folder / "script.dml").write_text(script)
    dml = {"script": "script.dml", "home": str(systemds()), **dml}
    record = target.run(dml=dml, **{"resources": {"memory": "768M"}, **fields})
    assert record["state"] == "succeeded", record["message"]
    return record


def fetched(target, *patterns):
    return {file["name"]: Path(file["path"]) for file in target.call(info.outputs, outputs=list(patterns))["files"]}


def file_system_of(yarn):
    return hadoop_conf.properties({}, yarn.path / "etc/client/core-site.xml")["fs.defaultFS"]


def write_configuration(folder, yarn):
    """The cluster's HDFS as a large site describes it: by a logical name, and with classes that SystemDS lacks."""
    files = {
        "core-site": {"fs.defaultFS": "hdfs://site", "io.compression.codecs": "com.hadoop.compression.lzo.LzoCodec"},
        "hdfs-site": {
            "dfs.nameservices": "site",
            "dfs.ha.namenodes.site": "one",
            "dfs.namenode.rpc-address.site.one": file_system_of(yarn).removeprefix("hdfs://"),
            "dfs.client.failover.proxy.provider.site": FAILOVER,
        },
        "mapred-site": {"mapreduce.framework.name": "yarn"},
    }
    folder.mkdir()
    for stem, properties in files.items():
        entry = "<property><name>{}</name><value>{}</value><final>true</final></property>"
        entries = "".join(entry.format(*each) for each in properties.items())
        (folder / f"{stem}.xml").write_text(f"<configuration>{entries}</configuration>")
    return folder


@pytest.fixture
def home(yarn):
    return f"/user/{yarn.settings['user']}"


def test_hdfs_paths_lead_to_hdfs_and_all_others_are_saved(edge, yarn, home):
    folder = f"{home}/{edge.name}"
    in_hdfs = [f"hdfs://{folder}/short", f"{file_system_of(yarn)}{folder}/full"]
    dml = {"args": ["out/unnamed", *in_hdfs], "options": ["-stats", 3, "-explain"]}
    run_dml(edge, WRITE + 'write(X, "named", format="csv")', dml, outputs=["named"])
    assert set(yarn.hdfs(folder)) == {"short", "short.mtd", "full", "full.mtd"}
    assert b"# EXPLAIN (RUNTIME)" in edge.output() and b"Heavy hitter" in edge.output()
    assert set(fetched(edge)) == {"named"}
    saved = fetched(edge, "**")
    assert set(saved) == {"named", "named.mtd", "out/unnamed", "out/unnamed.mtd"}
    assert saved["out/unnamed"].read_text() == ONCE

    # Without outputs, a fetch brings all that was written, which the shipped script was not.
    run_dml(edge, ADD, {"args": [*in_hdfs, "sum"]}, workdir=".")
    saved = fetched(edge)
    assert (set(saved), saved["sum"].read_text()) == ({"sum", "sum.mtd"}, TWICE)


@pytest.mark.slow
def test_with_filesystem_hdfs_every_path_to_data_leads_there(edge, yarn, home):
    folder = f"{home}/{edge.name}"
    (edge.folder / "library.dml").write_text("one = function() return (int n) { n = 1 }\n")
    (edge.folder / "site.xml").write_text("<root/>")
    arguments = [f"{edge.name}/relative", f"{folder}/absolute", f"hdfs://{folder}/short"]
    script = 'source("library.dml") as library\n' + WRITE + 'write(X, "file://" + $4, format="csv")'
    dml = {"args": [*arguments, str(edge.marks / "local")], "filesystem": "hdfs", "config": "site.xml"}
    run_dml(edge, script, dml, workdir=".")
    assert {name for name in yarn.hdfs(folder) if not name.endswith(".mtd")} == {"relative", "absolute", "short"}
    assert (fetched(edge), (edge.marks / "local").read_text()) == ({}, ONCE)


def test_a_plain_host_reaches_hdfs_and_sizes_a_script_by_what_is_there(target, yarn, home, tmp_path):
    configuration = write_configuration(tmp_path / "the site's conf", yarn)
    user, folder = yarn.settings["user"], f"{home}/{tmp_path.name}"
    target.variables["jobyard_setup"] = f'export HADOOP_CONF_DIR="{configuration}" HADOOP_USER_NAME={user}'

    run_dml(target, WRITE, {"args": ["local", f"hdfs://{folder}/a", f"hdfs://site{folder}/b"]})
    assert set(yarn.hdfs(folder)) == {"a", "a.mtd", "b", "b.mtd"}
    assert fetched(target)["local"].read_text() == ONCE

    arguments = [f"{tmp_path.name}/{name}" for name in "abc"]
    record = run_dml(target, ADD, {"args": arguments, "filesystem": "hdfs"}, resources=AUTO)
    assert "SystemDS estimates" in str(record)
    assert "c" in yarn.hdfs(folder)


@pytest.mark.slow
class TestUnderKerberos:
    @pytest.fixture
    def yarn(self, tmp_path):
        with yarn_cluster(tmp_path / "yarn", KERBEROS="1") as own:
            yield own

    @pytest.mark.timeout(600)
    def test_a_containers_token_and_a_hosts_ticket_serve_for_every_path(self, user, target, yarn, home):
        def fetched_from(script, arguments, **dml):
            (user.folder / "script.dml").write_text(script)
            dml = {"script": "script.dml", "home": str(systemds()), "args": arguments, **dml}
            file = user.job(dml=dml, target="yarn", resources={"memory": "768M"}, setup="unset KRB5CCNAME")
            user.jobyard("run", file)
            user.jobyard("fetch", file)
            return {path.name: path.read_text() for path in (user.folder / user.name).glob("[!.]*")}

        in_hdfs = [f"hdfs://{home}/short", f"{file_system_of(yarn)}{home}/full"]
        assert fetched_from(WRITE, ["local", *in_hdfs])["local"] == ONCE
        fetched_from(ADD, ["short", "full", "sum"], filesystem="hdfs")
        assert fetched_from(ADD, [in_hdfs[0], f"hdfs:{home}/sum", "sum"])["sum"] == "3.0,6.0\n"

        variables = yarn.variables["jobyard_env"]
        target.variables["jobyard_env"] = {
            "HADOOP_CONF_DIR": str(yarn.path / "etc/client"),
            "HADOOP_HOME": str(built("hadoop")),
            "KRB5CCNAME": variables["KRB5CCNAME"],
            "JAVA_TOOL_OPTIONS": f"-Djava.security.krb5.conf={variables['KRB5_CONFIG']}",
        }
        run_dml(target, ADD, {"args": [*in_hdfs, "sum"]})
        assert fetched(target)["sum"].read_text() == TWICE
