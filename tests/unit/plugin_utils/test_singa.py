import subprocess
import sys

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.blocks import for_backend
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._job.fingerprint import fingerprint
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.placement import for_round_robin
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile.loading import from_mapping
from ansible_collections.jobyard.core.plugins.plugin_utils._programs.singa import controller as singa_controller

GROUPS = {"all": ["a", "b", "c", "d"], "abc": ["a", "b", "c"]}
THREE = "cluster { nworker_groups: 3 }\n"
NET = """
name: "my cluster {"
updater { rate { step: 0 step: -10 lr: [0.5, 1e-3] kind: kFixed } }
net { layer { name: 'in' [reader_conf] { path: "a#b" } cluster { anything: 9 } } tuning: < on: true > }
[my.extension]: 5
"""


@pytest.fixture
def spec_of(tmp_path):
    def spec_of(singa=(), fields=(), **files):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        singa = {**{name: name for name in files}, **dict(singa)}
        return from_mapping({"name": "job", "singa": singa, **dict(fields)}, str(tmp_path))["spec"]

    return spec_of


@pytest.mark.parametrize(
    ("conf", "processes"),
    [
        ("cluster {}", 1),
        ("cluster { nworker_groups: 3 nworkers_per_group: 2 }", 6),
        ("cluster { nworkers_per_group: 6 nworkers_per_procs: 3 }", 2),
        ("cluster { nworker_groups: 2 nserver_groups: 2 nservers_per_group: 4 nservers_per_procs: 2 }", 4),
        ("cluster { nworker_groups: 5 nserver_groups: 2 server_worker_separate: true }", 7),
        ("cluster { nserver_groups: 0 server_worker_separate: true }", 1),
        ("cluster: < nworker_groups: 0x10; sync_freq: 2, start_port: 7000 share_memory: false poll_time: 9 >", 16),
        ("cluster {\n  # nworker_groups: 9\n  nworker_groups: 3  # or nworkers: 9\n}", 3),
        (THREE + "# cluster { nworker_groups: 9 }\n# for the big cluster", 3),
        ('cluster { workspace: "/runs/{x}/${Y}" nworker_groups: 3 }', 3),
        ("# three\rcluster {\r nworker_groups: 3\r}\r", 3),
        (NET + THREE, 3),
        (THREE + NET, 3),
        (b"\xef\xbb\xbfcluster {\r\n\tnworker_groups: 3 \r\n}\r\n", 3),
        (b'# caf\xe9\nname: "caf\xe9"\n' + THREE.encode(), 3),
    ],
)
def test_the_process_count(spec_of, conf, processes):
    assert spec_of(conf=conf)["_singa"]["processes"] == processes


def test_the_workspace_stays_as_typed_and_no_conf_is_one_process(spec_of):
    assert spec_of(conf='cluster { workspace: "~/é/${USER}" }')["_singa"]["workspace"] == "~/é/${USER}"
    assert spec_of()["_singa"] == {"processes": 1, "workspace": ""}


@pytest.mark.parametrize(
    ("conf", "problem"),
    [
        ("cluster {\n\n nserver_group: 2 }", 'conf:3: cluster.nserver_group: unknown key. Did you mean "nserver_gr'),
        (NET + "cluster { workers { n: 2 } }", "conf:6: cluster.workers: unknown key"),
        ("cluster { nworker_groups: 1\n nworker_groups: 1 }", 'conf:2: .*multiple "nworker_groups"'),
        (THREE + THREE, 'multiple "cluster"'),
        ("cluster { nworker_groups: two }", "nworker_groups: two"),
        ("cluster { nworker_groups: 99999999999 }", "nworker_groups: 99999999999"),
        ("cluster { nworker_groups = 2 }", "nworker_groups"),
        ("cluster { nworker_group 2 }", "nworker_group"),
        ("cluster { nworker_groups: 0 }", "cluster.nworker_groups is 0. It must be 1 or more"),
        ("cluster { nserver_groups: -1 }", "cluster.nserver_groups is -1. It must be 0 or more"),
        ("cluster { nservers_per_procs: 0 }", "cluster.nservers_per_procs is 0"),
        ("cluster { nworker_groups: 5 nworkers_per_procs: 2 }", "cluster.nworkers_per_procs is 2, which does not div"),
        ("cluster { nservers_per_procs: 2 }", "cluster.nservers_per_procs is 2, which does not divide"),
        ("cluster { nworker_groups: 4097 }", "4,097 processes, and the most is 4,096. Lower nworker_groups"),
        (b'cluster { workspace: "caf\xe9" }', "cluster.workspace is not UTF-8"),
        (rb'cluster { workspace: "a\0" }', "cluster.workspace is not UTF-8"),
        ("cluster { nworker_groups: 2", "not a valid job conf"),
        ("a { " * 5000, "nested too deeply|not a valid job conf"),
        (NET, "no cluster block"),
        ("", "no cluster block"),
        (THREE.encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_bad_conf(spec_of, conf, problem):
    with pytest.raises(InvalidJob, match=f"^singa.conf: .*({problem})"):
        spec_of(conf=conf)


@pytest.mark.parametrize(
    "hostfile",
    [
        "b\na\nb\n",
        "b\r\na\r\nb",
        "\ufeffb \n\n  # c\n\ta\t\nb#c\n",
        "b slots=4\na 10.0.0.1 # c\nb\xa0spare\n",
    ],
)
def test_host_files_as_people_type_them(spec_of, hostfile):
    assert singa_controller.Controller().ring(spec_of(hostfile=hostfile), GROUPS, GROUPS["all"]) == ["b", "a", "b"]


def test_the_ring_is_what_the_play_has_of_the_host_file_or_the_target(spec_of):
    assert singa_controller.Controller().ring(spec_of(hostfile="c\nb\na\n"), GROUPS, ["a", "c", "d"]) == ["c", "a"]
    assert singa_controller.Controller().ring(spec_of(), GROUPS, ["d", "b"]) == ["d", "b"]


@pytest.mark.parametrize(
    ("hostfile", "problem"),
    [
        ("# none\n", "names no host"),
        ("a\nbb\n", '"bb" is not a host of the inventory. Did you mean "b"?'),
        ("a\nd\n", "d is not in the job's target"),
        ("c\n", "none of its hosts is in this play"),
    ],
)
def test_a_bad_host_file(spec_of, hostfile, problem):
    with pytest.raises(InvalidJob, match=f"^singa.hostfile: .*{problem}"):
        singa_controller.Controller().ring(spec_of(fields={"target": "abc"}, hostfile=hostfile), GROUPS, ["a", "b"])


def test_the_lines_of_job_hosts_come_from_the_roles_template(spec_of, tmp_path, monkeypatch):
    template = tmp_path / "changed.j2"
    template.write_text(singa_controller._HOSTS_TEMPLATE.read_text().replace("entry.address }}", "entry.address }}!"))
    monkeypatch.setattr(singa_controller, "_HOSTS_TEMPLATE", template)
    assert singa_controller.Controller().round_robin(spec_of(), ["b", "a", "b"], str.upper)["lines"] == {
        "a": "A!",
        "b": "B!",
    }


@pytest.mark.parametrize(
    ("singa", "fields", "problem"),
    [
        ({}, {"nodes": 2}, "nodes: does not go with singa"),
        ({}, {"procs": 2}, "procs: does not go with singa"),
        ({}, {"chdir": "/x"}, "chdir: does not go with singa"),
        ({}, {"framework": "paddle"}, "framework: does not go with singa"),
        ({}, {"run": "true"}, "run: does not go with singa"),
        ({"args": ["-conf", "x"]}, {}, "singa.args.0: -conf does not belong here. Give the file as singa.conf"),
        ({"args": ["-resume"]}, {}, "Write resume: true"),
        ({"conf": "absent.conf"}, {}, "singa.conf: .*absent.conf: No such file"),
    ],
)
def test_a_bad_job(spec_of, singa, fields, problem):
    with pytest.raises(InvalidJob, match=problem):
        spec_of(singa, fields)


def test_a_scheduler_refuses_it(spec_of):
    with pytest.raises(InvalidJob, match="singa: this needs a target with jobyard_backend: host"):
        for_backend(spec_of(), "slurm")


def test_the_fingerprint_has_the_conf_and_the_command_but_not_the_hosts(spec_of):
    def of(singa=(), **files):
        return fingerprint(spec_of(singa, **{"conf": THREE, **files}), None)

    assert of(hostfile="a\n") == of(conf=THREE.replace("\n", "\r\n")) == of()
    assert len({of(), of(conf=NET + THREE), of({"exec": "x"}), of({"args": ["x"]}), of({"home": "/x"})}) == 5


@pytest.mark.parametrize(
    ("pool", "state", "placement"),
    [
        pytest.param("abcd", None, ("acd", True), id="the first host leads, though it is not in the ring"),
        pytest.param("dcba", None, ("a", False), id="an active run is asked of the host that leads it"),
        pytest.param("dcba", "failed", ("dc", True), id="after it, the new first host leads"),
    ],
)
def test_placement(pool, state, placement):
    last = {"host": "a", "number": 1, "hosts": ["a", "c"], "ended_as": state}
    hosts, may_start = for_round_robin(list(pool), ["d", "c"], [last], lambda _: False)
    assert ("".join(hosts), may_start) == placement


def test_only_a_conf_needs_protobuf(tmp_path):
    (tmp_path / "job.conf").write_text(THREE)
    program = f"""
import sys
sys.modules["google"] = None
from {from_mapping.__module__} import from_mapping
print(from_mapping({{"name": "a", "run": "true"}}, ".")["spec"]["run"])
from_mapping({{"name": "a", "singa": {{"conf": "job.conf"}}}}, ".")
"""
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == "true\n"
    assert "singa.conf: reading it needs the protobuf library" in result.stderr
