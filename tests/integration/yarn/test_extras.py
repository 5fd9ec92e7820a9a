"""`yarn.archives` and `yarn.files`."""

import shutil

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._operations import info


def archive(path, kind, text):
    content = path.with_name(f"{path.name}-content")
    (content / "bin").mkdir(parents=True)
    (content / "bin/tool").write_text(f"#!/bin/sh\necho {text}\n")
    (content / "bin/tool").chmod(0o755)
    made = shutil.make_archive(path, kind, content)
    shutil.rmtree(content)
    return made


def test_they_come_from_the_controller_the_target_and_hdfs(edge, yarn):
    home = f"/user/{yarn.settings['user']}/{edge.name}"
    archive(edge.folder / "near", "gztar", "from the controller")
    (edge.folder / "it's $(a) file").write_text("beside the job file\n")
    (edge.path / "on target").write_text("on the target\n")
    yarn.put(f"{home}/far.zip", archive(edge.path / "far", "zip", "from HDFS"))
    yarn.put(f"{home}/vocab.txt", edge.path / "on target")
    extras = {
        "archives": [
            "near.tar.gz#env",
            f"hdfs://{home}/far.zip",
            f"{archive(edge.path / 't', 'tar', 'tar')}#{{{{$x}}}}",
        ],
        "files": ["it's $(a) file", f"{edge.path}/on target#own", f"hdfs:{home}/vocab.txt"],
    }
    run = "ls -A; env/bin/tool; sh far.zip/bin/tool; '{{$x}}'/bin/tool; cat it* own vocab.txt; echo > new"
    job = {"run": run, "yarn": extras, "workdir": ".", "nodes": 2, "outputs": ["**"], "env": {"LC_ALL": "C"}}
    assert edge.run(**job)["state"] == "succeeded"
    names = [".jobyard", "env", "far.zip", "it's $(a) file", "own", "vocab.txt", "{{$x}}"]
    said = ["from the controller", "from HDFS", "tar", "beside the job file", "on the target", "on the target"]
    assert edge.output("1").decode().splitlines() == names + said
    assert "new" in [file["name"] for file in edge.call(info.outputs, outputs=None)["files"]]
    assert "code" not in yarn.hdfs(*yarn.folders(edge.name))

    assert not edge.submit(**job)["changed"]
    archive(edge.folder / "near", "gztar", "changed")
    assert edge.submit(**job, check=True)["changed"]


def test_nodes_that_share_a_job_dir_each_use_their_own_copy(edge, open_folder):
    edge.variables["jobyard_data"] = str(open_folder / "shared")
    archive(edge.folder / "env", "gztar", "ran")
    record = edge.run(run="env/bin/tool; readlink -f env", yarn={"archives": ["env.tar.gz#env"]}, nodes="all")
    assert record["state"] == "succeeded"
    for rank in "01":
        said, place = edge.output(rank).decode().splitlines()
        assert (said, "/usercache/" in place) == ("ran", True)


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        ({"files": ["missing"]}, "yarn.files: .*missing is not a file"),
        ({"files": ["/missing"]}, "yarn.files: /missing on the target: No such file"),
        ({"archives": ["hdfs:///missing.zip"]}, "yarn.archives: hdfs:///missing.zip is not a file in HDFS"),
        ({"files": ["hdfs://other:8020/a"]}, "not on the cluster's own file system"),
        ({"files": ["s3a://bucket/a"]}, "neither a path nor in HDFS"),
        ({"archives": ["env.tar.xz"]}, "not an archive that YARN unpacks"),
        ({"files": ["/a#../b"]}, "names no file in JOB_DIR"),
        ({"files": ["/a/x", "/b/x"]}, "two entries are named x"),
        ({"files": ["/etc/passwd#data"]}, "workdir has data too"),
        ({"files": ["data#other", "other#data"]}, "workdir has other too"),
    ],
)
def test_a_wrong_entry_is_refused(edge, yarn, block, cause):
    for name in ("data", "other"):
        (edge.folder / name).write_text(name)
    with pytest.raises(InvalidJob, match=cause):
        edge.submit(run="true", workdir=".", yarn=block)
    assert (yarn.folders(edge.name), yarn.applications(edge.name)) == ([], [])


@pytest.mark.parametrize("entry", ["/missing", "hdfs:///missing"])
def test_a_check_finds_a_missing_entry(edge, entry):
    with pytest.raises(InvalidJob, match=f"yarn.files: {entry}"):
        edge.submit(run="true", yarn={"files": [entry]}, check=True)
