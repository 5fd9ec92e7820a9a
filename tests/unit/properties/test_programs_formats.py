"""What SINGA, SystemDS and PaddleCloud read and print."""

import contextlib
import json
from pathlib import Path

import pytest
import yaml
from ansible_collections.jobyard.core.plugins.module_utils._backends.paddlecloud import block as paddlecloud_block
from ansible_collections.jobyard.core.plugins.module_utils._backends.paddlecloud import job_conf
from ansible_collections.jobyard.core.plugins.module_utils._backends.paddlecloud.replies import Listed, Reply
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._programs.dml import systemds
from ansible_collections.jobyard.core.plugins.module_utils._programs.singa import binary
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile import loading
from ansible_collections.jobyard.core.plugins.plugin_utils._programs.paddlerec.document import Document
from ansible_collections.jobyard.core.plugins.plugin_utils._programs.singa.job_conf import BadConf, cluster_of
from hypothesis import example, given
from hypothesis import strategies as st
from support.texts import soup, texts

SMALL = st.integers(1, 8)
LINES = texts(without='\n"')


@given(SMALL, SMALL, SMALL, st.booleans(), st.sampled_from(["cluster {%s}", "cluster: <%s>"]), LINES, st.data())
def test_a_confs_processes_do_not_depend_on_its_layout(groups, workers, servers, is_separate, block, remark, data):
    keys = {"nworker_groups": groups, "nworkers_per_group": workers * 2, "nworkers_per_procs": 2}
    keys |= {"nservers_per_group": servers, "server_worker_separate": str(is_separate).lower()}
    inside = "".join(f"{key}: {value} #{remark}\n" for key, value in data.draw(st.permutations(list(keys.items()))))
    conf = f'name: "cluster {{" neuralnet {{ cluster {{ nworker_groups: 99 }} }}\n{block % inside}'
    expected = groups * workers + servers if is_separate else max(groups * workers, servers)
    assert cluster_of(conf).processes == expected


@given(
    st.sampled_from(["", "cluster {", "cluster {} other"]),
    soup(
        "workspace: ", "nworker_groups: ", "[ext]", "a", "1", "0x", "9" * 30, '"\\', "xff", "u12", "U9", "777", "<", ">"
    ),
    st.sampled_from(["", "}", '"}']),
)
def test_any_conf_is_read_or_refused(start, text, end):
    with contextlib.suppress(BadConf):
        assert cluster_of(start + text + end).processes >= 1


@given(LINES, LINES)
def test_singas_own_conf_is_read_past_comments_and_strings(folder, remark):
    conf = f'# log_dir: "{remark}"\nother: "log_dir: \'no\'"\nlog_dir : "{folder}" # log_dir: "{remark}"'
    assert binary.installation_in(conf) == binary.Installation(log_dir=folder)


@given(st.lists(st.integers(0, 10**6), max_size=4), texts(without="\n"))
def test_estimates_are_picked_from_a_plan(sizes, remark):
    lines = [f"------({id}) b(+) (90,91) [9,9,1000,-1] [0,0,8 -> {size}MB], CP" for id, size in enumerate(sizes)]
    assert systemds.operator_estimates("\n".join([f"# {remark}", *lines])) == (sorted(set(sizes)), 0)


@given(st.dictionaries(st.sampled_from(["a", "b.c", "D_e"]), LINES), LINES)
def test_a_job_confs_entries_are_read_past_quotes_and_comments(entries, remark):
    conf = "".join(f' {key} = "{value}" # {remark}\n#{key}=other\n' for key, value in entries.items())
    assert job_conf.entries(conf) == entries


@given(st.sampled_from(["fs_ugi=", "# FS_UGI = ", "hadoop.job.ugi: "]), texts(without="\n#\"'"), texts())
def test_a_ugi_is_never_stored_and_comes_back_exactly(key, password, before):
    conf = f"{before}\n{key}me,{password}SECRET\nother=1"
    stored, secrets = paddlecloud_block.hide_in_job({"paddlecloud": {}, "_files": {"paddlecloud.job_conf": conf}})
    assert "SECRET" not in json.dumps(stored)
    assert paddlecloud_block.revealed(stored["_files"]["paddlecloud.job_conf"], secrets) == conf


@given(st.dictionaries(st.sampled_from("abc"), texts().map("<{}>".format), min_size=1))
def test_a_backend_yamls_values_stay_text(values):
    assert Document(Path("backend.yaml"), yaml.safe_dump({"submit": values})).under("submit.") == values


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return tmp_path_factory.mktemp("project")


@given(
    st.sampled_from(
        [
            "cluster_type: mpi\nsubmit:\n  files: a\n  ",
            "cluster_type: k8s\nsubmit: {files: a}\nconfig:\n  ",
            "engine:\n  submit: {scrpit: a}\n  ",
        ]
    ),
    st.sampled_from(["nodes", "priority", "start_cmd", "job_name", "fs_ugi", "workspace", "ak", "? [a]\n  ", "<<"]),
    soup("1", "a", "~", "~nobody-at-all/", "-m ", "a" * 300, ".yaml", "*a", "&a ", '"\\0"', '"\\Uffffffff"', most=5),
)
@example("submit:\n  ", "ak", '"\\Uffffffff"')
@example("engine:\n  ", "workspace", "~nobody-at-all/")
@example("engine:\n  ", "workspace", "a" * 300)
def test_any_backend_yaml_is_read_or_refused(project, start, key, value):
    (project / "backend.yaml").write_text(f"{start}{key}: {value}")
    with contextlib.suppress(InvalidJob):
        job = loading.from_mapping({"name": "a", "paddlecloud": {"backend_yaml": "backend.yaml"}}, str(project))
        assert job["recipe"]


PROSE = texts(without="[{").map("{}\n".format)


@given(st.lists(st.builds(Listed, texts(), texts(), texts()), max_size=3), PROSE, PROSE, st.sampled_from([None, 2]))
def test_a_listing_is_found_among_prose(jobs, before, after, indent):
    listed = [dict(zip(("jobId", "jobName", "jobStatus"), job, strict=True)) for job in jobs]
    for document in (listed, {"code": 0, "data": {"jobs": listed}}):
        assert Reply(0, before + json.dumps(document, indent=indent) + after, "").listing == jobs


KEYS = st.sampled_from(["code", "message", "jobId", "jobName", "jobStatus", "trainerList", "logUrl"])
JSON = st.recursive(
    st.none() | st.integers(0, 2) | texts(), lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner)
)


@given(JSON.map(json.dumps) | soup("{", "[", '"code"', "jobId: ", "9" * 5000), st.sampled_from([0, 2, None]))
@example("[" * 100_000, 0)
@example('{"jobId": 1, "jobName": 1, "jobStatus": []}', 0)
def test_any_reply_has_words_and_only_text_in_its_fields(printed, exit_code):
    reply = Reply(exit_code, printed, "")
    states = [job.state for job in reply.listing or ()]
    assert reply.words and not (reply.refusal and reply.is_network_trouble)
    assert all(isinstance(each, str | None) for each in (reply.field("jobId"), *states, *reply.log_addresses.values()))
