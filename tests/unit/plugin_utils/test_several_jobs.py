import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile.loading import load
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile.order import predecessors_first


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def read(folder, *lines, settings=(), target=None):
    (folder / "jobs.yml").write_text("".join(f"- {{run: x, {line}}}\n" for line in lines))
    return [job["spec"] for job in load("jobs.yml", "", str, list(settings), target)]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["name: a", "name: a"], 'jobs.yml:2: name: an earlier job is called "a" too.'),
        (["name: a", "name: b, after: [b]"], "jobs.yml:2: after: b cannot come after itself."),
        (["name: a", "name: b, proc: 2"], "jobs.yml:2: proc: unknown key."),
        (
            ["name: z", "name: a, after: [z, c]", "name: b, after: [a]", "name: c, after: [b]"],
            "jobs.yml:2: after: these jobs wait for each other: a after c after b after a.",
        ),
    ],
)
def test_a_refusal_names_the_line(folder, lines, message):
    with pytest.raises(InvalidJob) as raised:
        read(folder, *lines)
    assert str(raised.value).startswith(message)


def test_settings_and_targets_apply_to_each_job(folder):
    lines = "name: a, target: hpc", "name: b"
    assert [spec["target"] for spec in read(folder, *lines)] == ["hpc", "localhost"]
    specs = read(folder, *lines, settings=["procs=3"], target="gpu")
    assert [(spec["target"], spec["procs"]) for spec in specs] == [("gpu", 3)] * 2


def test_the_driver_mixes_files_and_dicts(folder):
    def from_driver(*items, is_one=False):
        return [job["spec"]["name"] for job in load({"items": items, "is_one": is_one}, str(folder), str, [], None)]

    read(folder, "name: a", "name: b")
    assert from_driver({"name": "c", "run": "x"}, "jobs.yml") == ["c", "a", "b"]
    with pytest.raises(InvalidJob, match=r"^jobs\[1\]: .*run"):
        from_driver("jobs.yml", {"name": "c"})
    with pytest.raises(InvalidJob, match=r"it holds 2 jobs\. Give it to run_all"):
        from_driver("jobs.yml", is_one=True)


def test_a_chain_of_any_length_is_put_in_order():
    specs = {f"j{number}": {"after": [f"j{number + 1}"]} for number in range(5000)}
    graph = predecessors_first(specs)
    assert list(graph) == list(specs)[::-1]
    assert (graph["j0"], graph["j4999"]) == (["j1"], [])
