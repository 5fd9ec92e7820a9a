"""Two projects that use one name."""

import shutil
from pathlib import Path

from support.user import HOLD, User

TRAIN = "cat ckpt || true; echo $WHO > ckpt"


def moved(user, name):
    """The same user in another folder."""
    other = User(user.home.parent, *user.inventories)
    other.name, other.folder = user.name, user.folder.with_name(name)
    other.folder.mkdir()
    return other


def test_a_file_of_another_project_can_do_nothing_to_the_name(local_user):
    speech, vision = moved(local_user, "speech"), moved(local_user, "vision")
    fields = {"run": TRAIN, "resume": True, "outputs": ["ckpt"]}
    assert speech.record("run", speech.job(**fields, env={"WHO": "speech"}))["project"] == "speech"
    vision.job(**fields, env={"WHO": "vision"})
    vision.jobs({"name": "other", "run": "true"}, {"name": vision.name, "run": "true"})
    for command in (
        "run job.yml",
        "fetch job.yml",
        "remove --purge job.yml",
        "remove --older-than 1s jobs.yml",
        "logs jobs.yml",
    ):
        said = vision.jobyard(*command.split(), exits=3).stderr
        assert "belongs to the project speech" in said
        assert "\n  project: speech" in said

    vision.job(**fields, env={"WHO": "vision"}, project="speech")
    assert vision.jobyard("run", "job.yml").stdout == "speech\n"


def test_it_may_attach_to_the_identical_job_and_a_bare_name_is_not_guarded(local_user):
    speech, vision = moved(local_user, "speech"), moved(local_user, "vision")
    speech.jobyard("run", "-d", speech.job(run=HOLD, if_active="replace"))
    shutil.copy(speech.folder / "job.yml", vision.folder)
    record = vision.record("run", "-d", "job.yml")
    assert (record["project"], record["changed"]) == ("speech", False)
    for command in ("run --set time=1h", "run --set run=true", "cancel"):
        vision.jobyard(*command.split(), "job.yml", exits=3)
    assert vision.record("cancel", vision.name)["changed"]
    speech.finish()
    assert vision.record("retry", vision.name)["project"] == "speech"


def test_a_freed_name_brings_no_checkpoints_of_the_other_project(local_user):
    speech, vision = moved(local_user, "speech"), moved(local_user, "vision")
    kept = Path(speech.record("run", speech.job(run=TRAIN, resume=True))["job_dir"], "ckpt")
    vision.jobyard("remove", vision.name)
    assert vision.record("run", vision.job(run=TRAIN, resume=True))["job_dir"] != str(kept.parent)
    vision.jobyard("remove", "--purge", "job.yml")
    assert [path for path in kept.parents[1].iterdir() if path.is_dir()] == [kept.parent]


def test_a_group_is_guarded_on_hosts_that_the_job_has_not_used(user):
    speech, vision = moved(user, "speech"), moved(user, "vision")
    speech.jobyard("run", speech.job(run="true", target="node02"))
    vision.job(run="true", target="pair", nodes=2)
    for command in ("run", "remove"):
        assert "belongs to the project speech" in vision.jobyard(command, "job.yml", exits=3).stderr
