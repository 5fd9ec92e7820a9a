"""How an image reaches a target and stays the same, and what its container sees there."""

import signal
from pathlib import Path

import pytest
import yaml
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from support import images
from support.cluster import ROOT, make_folder
from support.slurm import give
from support.target import until
from support.user import User
from support.waiting import eventually

APPTAINER = ROOT / ".build/containers/apptainer/bin/apptainer"
VERSION = ["cat", "/version"]


@pytest.fixture
def backend():
    return "host"


def test_a_tag_is_fixed_for_a_job_dir_and_jobs_start_with_the_registry_down(target, cluster):
    tag = f"{target.name}:latest"
    target.image, first = f"docker://{target.registry}/{tag}", images.push(target.registry, tag, "first")
    assert target.run(run=VERSION)["environment"] == {"image": {"digest": first}}
    second = images.push(target.registry, tag, "second", as_docker=True)
    # The same JOB_DIR, although the job has changed.
    record = target.run(run=VERSION, resume=True, mounts=["/etc/hostname:/name"])
    assert (record["environment"]["image"]["digest"], target.output(number=2)) == (first, b"first")
    target.name += "-new"
    assert (target.run(run=VERSION)["environment"]["image"]["digest"], target.output()) == (second, b"second")
    cluster.daemon("stop", "registry")
    try:
        target.name += "-offline"
        assert (target.run(run=VERSION)["state"], target.output()) == ("succeeded", b"second")
    finally:
        cluster.daemon("start", "registry")
    said = "\n".join(target.marked("said"))
    assert f"does not answer, so {target.registry}/{tag} is taken to be {second}" in said
    assert said.count("Preparing ") == 2


@pytest.mark.parametrize("runtime", ["podman"])
@pytest.mark.parametrize("as_docker", [False, True])
def test_a_node_whose_podman_lacks_the_image_loads_it_from_the_store(target, as_docker):
    digest = images.push(target.registry, f"{target.name}:1", target.name, as_docker=as_docker)
    target.image = f"docker://{target.registry}/{target.name}@{digest}"
    target.run(run=VERSION)
    target.podman("rmi", "--force", target.image.removeprefix("docker://"))
    assert (target.run(run=VERSION, again=True)["state"], target.output(number=2)) == (
        "succeeded",
        target.name.encode(),
    )


@pytest.mark.parametrize("runtime", ["podman"])
def test_podman_is_revived_after_a_kill_to_all_that_it_has_started(target, cluster):
    target.submit(run='echo $$ >> "$MARKS/pids"; sleep 600')
    outer, _ = target.supervisors()
    pause = cluster.as_user("cat", f"/run/user/{cluster.uid}/libpod/tmp/pause.pid")
    victims = [int(pause), outer, *processes.descendants([outer])]
    processes.send(victims, signal.SIGSTOP)
    assert processes.end(lambda: list(filter(processes.stat, victims)), grace=0, timeout=60)
    with pytest.raises(AssertionError, match="system migrate"):
        target.podman("ps")
    assert target.wait()["reason"] == "lost"
    target.note_unreaped()
    target.name += "-next"
    assert target.run(run=VERSION)["state"] == "succeeded"
    eventually(lambda: not target.leftovers())


@pytest.mark.parametrize("runtime", ["apptainer"])
def test_a_sif_file_is_fixed_by_its_digest(target, cluster):
    def pull(name, version):
        images.push(target.registry, f"{target.name}:{version}", version)
        source = f"docker://{target.registry}/{target.name}:{version}"
        path = {"PATH": f"{APPTAINER.parent.resolve()}:/usr/bin:/bin"}
        cluster.as_user("apptainer", "pull", "--disable-cache", target.path / name, source, env=path)

    pull("a.sif", "a")
    pull("b.sif", "b")
    link = target.path / "latest.sif"
    link.symlink_to("a.sif")
    target.image = str(link)
    resolved = target.run(run=VERSION)["environment"]["image"]
    assert resolved["file"] == str(target.path / "a.sif")
    link.unlink()
    link.symlink_to("b.sif")
    assert (target.run(run=VERSION, again=True)["environment"]["image"], target.output(number=2)) == (resolved, b"a")
    (target.path / "b.sif").replace(target.path / "a.sif")
    with pytest.raises(InvalidJob, match="is not the file that this job has begun with"):
        target.submit(run=VERSION, again=True)


def test_the_container_sees_its_mounts_and_no_more_of_the_store(target):
    # The starting folder holds the store. JOB_DIR's path has what a runtime's options are split at.
    data = target.path / "data"
    make_folder(data)
    (data / "input").write_text("given")
    target.variables["jobyard_data"] = str(target.path / 'a,b:c "d"')
    target.run(run=["touch", "of-another-job"])
    target.name += "-next"
    run = """
        cat /in/input ~/also/input; touch /in/output 2>/dev/null || echo read-only
        touch /usr/output 2>/dev/null || echo read-only
        touch ~/note "$JOB_DIR/made" "$JOB_DONE_FILE" here
        find homes a,b* -type f | grep -vF "${JOB_DIR#$PWD/}" | sed 's|.*/||' | sort
    """
    secrets = {"secrets": ["TOKEN"], "secret_values": {"TOKEN": "hunter2"}}
    record = target.run(run=run, chdir=str(target.path), mounts=[f"{data}:/in:ro", f"{data}:~/also"], **secrets)
    seen = [".jobyard-ignore", "done", "hosts-1"]
    assert target.output().decode().split() == ["givengivenread-only", "read-only", *seen]
    assert Path(record["job_dir"], "made").stat().st_uid == target.slurm.uid
    assert (target.path / "here").exists()
    assert not (target.slurm.home("slurm") / "note").exists()


@pytest.mark.parametrize("way", ["outer", "same", "link"])
def test_a_mount_shows_and_keeps_the_users_own_files_beside_the_store(target, way):
    scratch = target.path / "scratch"
    mine = scratch / "users/of/the/site/me"
    for folder in (*reversed(mine.parents[:4]), mine, mine / "slurm-logs", mine / "data"):
        make_folder(folder)
    (mine / "slurm-logs/input").write_text("given\n")
    (scratch / "me").symlink_to(mine)
    named = scratch / "me" if way == "link" else mine
    target.variables |= {"jobyard_data": str(named), "jobyard_home": str(named)}
    (target.folder / "code").write_text("shipped\n")
    other = Path(target.run(workdir=".", run=["touch", "of-another-job"])["job_dir"])
    (mine / "host-elsewhere/job/0123/.jobyard").mkdir(parents=True)  # Of a host that has a store of its own.
    (mine / "host-elsewhere/job/0123/result").touch()
    target.name += "-next"
    run = f"""
        exec > "$MARKS/seen"; touch made; cd {mine}; cat slurm-logs/input; mkdir results; touch results/saved data/saved
        for folder in jobs snapshots .shared-* {other.parents[1]} "$JOB_DIR/.."; do
            ! touch "$folder/lost" 2>/dev/null || echo "$folder can be written"
        done
        find . -type f | grep -vF "/$JOB_NAME/" | sort
    """
    record = target.run(run=run, mounts=[str(mine if way == "same" else scratch)])
    assert record["state"] == "succeeded", record["log_tail"]
    seen = ["./.jobyard-ignore", "./data/saved", "./results/saved", "./slurm-logs/input"]
    assert target.marked("seen") == ["given", *seen]
    assert all(path.exists() for path in (mine / "results/saved", mine / "data/saved", Path(record["job_dir"], "made")))


def test_no_write_is_lost_beside_job_dir_or_in_a_home_that_a_mount_holds(target):
    record = target.run(run='! touch "$JOB_DIR/../lost" && ! touch "$JOB_HOSTFILE-lost"')
    assert record["state"] == "succeeded", record["log_tail"]
    home = target.slurm.home("slurm")
    record = target.run(run='touch ~/"$JOB_NAME"', mounts=[str(home.parent)])
    assert record["state"] == "succeeded", record["log_tail"]
    assert (home / target.name).exists()


def test_a_secret_is_on_no_command_line_and_unknown_to_the_runtime(target, runtime):
    secret = f"hunter2-{target.name}"
    run = f'echo "$TOKEN" | tee "$MARKS/up"; {until("finish")}'
    target.submit(setup="export A=1", run=run, secrets=["TOKEN"], secret_values={"TOKEN": secret})
    assert target.await_marks("up") == [secret]
    assert not [pid for pid in processes.pids() if secret.encode() in processes.read_proc(pid, "cmdline")]
    if runtime == "podman":
        assert secret not in target.podman("inspect", *target.podman("ps", "--quiet").split())
    target.mark("finish")
    assert (target.wait()["state"], target.output()) == ("succeeded", b"********\n")


def test_what_cannot_run_is_refused_before_anything_is_submitted(target):
    images.push(target.registry, "bare:1", has_bash=False)
    bare = f"docker://{target.registry}/bare:1"
    for fields, said in [
        ({"image": f"docker://{target.registry}/tiny:none"}, "tiny:none"),
        ({"image": "~/none.sif"}, "image: ~/none.sif is not a file on n1"),
        ({"mounts": ["/no/where"]}, "mounts: /no/where does not exist on n1"),
        ({"image": bare, "run": "true"}, "run: this needs bash, which .* lacks. Write it as a list"),
    ]:
        with pytest.raises(InvalidJob, match=said):
            target.submit(**{"run": ["true"], **fields})
    record = target.run(image=bare, run=["sh", "-c", 'echo "$A"'], env={"A": "'$no'"})
    assert (record["run_number"], target.output()) == (1, b"'$no'\n")


def test_a_runtime_that_fails_on_the_node_has_its_words_in_the_record(target):
    target.run(run=["true"])
    target.variables["jobyard_container"]["args"] = ["--no-such-option"]
    record = target.run(run=["true"], again=True)
    assert record["state"] == "failed"
    assert "--no-such-option" in "".join(record["log_tail"]) + target.output(number=2).decode()


def test_from_a_laptop_with_a_runtime_that_the_sites_setup_provides(cluster, tmp_path):
    give(tmp_path)
    settings = {
        "jobyard_setup": f"export PATH=$PATH:{APPTAINER.parent.resolve()}",
        "jobyard_env": {"PATH": "/usr/bin:/bin"},
        "jobyard_container": {"runtime": "apptainer"},
    }
    (tmp_path / "site.yml").write_text(yaml.safe_dump({"all": {"hosts": {"slurm": settings}}}))
    user = User(tmp_path / "laptop", cluster.inventory, tmp_path / "site.yml")
    (user.folder / "train.sh").write_text('echo "version $(cat /version)" | tee result')
    image = f"docker://{images.registry_of(cluster)}/tiny:1"
    job = user.job(image=image, workdir=".", run="sh train.sh", outputs=["result"], target="slurm")
    try:
        shown = user.jobyard("run", job)
        assert "version 1" in shown.stdout
        assert "Unpacking the image into a folder" in shown.stderr
        assert user.record("status", job)["environment"]["image"]["digest"].startswith("sha256:")
        assert "apptainer 1." in user.jobyard("doctor", "-t", "slurm").stdout
    finally:
        user.close_connections()
