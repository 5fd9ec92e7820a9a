import json
import re
import shutil

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.slurm.doctor import SlurmChecks
from support.cluster import make_folder
from support.doctor import diagnosis, traces, trial_job
from support.modules import write_profile
from support.profiles import append
from support.slurm import faulty


def test_a_sound_cluster_passes_and_gets_no_job(user, slurm):
    found = diagnosis(user, "-t", "slurm", exits=0)
    assert [check for _, check in found] == ["inventory", "connection", "python", "system", "login", "home", "slurm"]
    version = slurm.run("sinfo", "--version").strip()
    assert found["slurm", "slurm"]["message"] == f"{version} answers; 2 of 2 nodes are up, and it would take a job"
    assert not slurm.jobs("jobyard-doctor")


@pytest.mark.cluster(MESSAGE_TIMEOUT="2")
def test_what_keeps_slurm_from_running_a_job_is_named(login, slurm, tmp_path):
    def examined(options=None, **environment):
        site = {**login.site(), "slurm": options or {}, "env": environment}
        (finding,) = login.as_user(lambda: SlurmChecks().examine(site, {"name": "trial"}, {}))
        return f"{finding['status']}: {finding['message']}"

    refusal = examined({"partition": "nowhere"})
    assert refusal.startswith("warning") and "invalid partition" in refusal.lower()
    assert examined(PATH="/nowhere").startswith("failed: sinfo cannot be run")
    old = faulty(tmp_path / "old", "sinfo", '[[ $1 == --version ]] && echo slurm 20.11.9 || exec $REAL "$@"')
    assert examined(PATH=old).startswith("warning: slurm 20.11.9")
    slurm.run("scontrol", "update", "NodeName=ALL", "State=DRAIN", "Reason=repair")
    assert examined().startswith("failed") and "0 of 2 nodes" in examined()
    slurm.daemon("stop", "slurmctld")
    assert examined().startswith("failed: Slurm does not answer")


@pytest.fixture
def profile(slurm):
    yield slurm.home("slurm") / ".profile"
    write_profile(slurm.home("slurm"), "modules")


def test_the_checks_see_the_login_environment(user, slurm, profile, tmp_path):
    path = faulty(tmp_path / "site", "sbatch", f'echo "$*" >> {user.marks}/sbatch; exec $REAL "$@"')
    append(profile, f"PATH={path.partition(':')[0]}:$PATH")
    found = diagnosis(user, "-t", "slurm", "--job", exits=0, jobyard_data="$SCRATCH/jobs")
    assert found["slurm", "data"]["message"].startswith(f"{profile.parent}/scratch/jobs takes files")
    assert ["--test-only" in line for line in user.marked("sbatch")] == [True, False]
    assert not traces(profile.parent)

    found = diagnosis(user, "-t", "slurm", exits=1, jobyard_data="$NOWHERE/jobs", jobyard_home="$SCRATCH/store")
    assert "$NOWHERE is not set" in found["slurm", "data"]["message"]
    assert "$SCRATCH is not expanded" in found["slurm", "home"]["message"]


def test_a_profile_that_gives_no_answer_is_reported(user, profile):
    append(profile, "exec true")
    found = diagnosis(user, "-t", "slurm", "--job", exits=1)
    assert {check: each["status"] for (_, check), each in found.items() if each["status"] != "ok"} == {
        "login": "failed",
        "job": "skipped",
    }
    assert "jobyard_login_shell: false" in found["slurm", "login"]["mend"]
    assert ("slurm", "login") not in diagnosis(user, "-t", "slurm", exits=0, jobyard_login_shell=False)


def test_a_job_runs_with_the_inventorys_options_and_leaves_nothing(user, slurm, tmp_path):
    options = {"partition": "short", "comment": user.name}
    places = {"jobyard_home": str(tmp_path / "store"), "jobyard_data": str(tmp_path / "data")}
    found = diagnosis(user, "-t", "slurm", "--job", exits=0, jobyard_slurm=options, **places)
    assert found["slurm", "job"]["message"] in ("a job ran on n1", "a job ran on n2")
    shown = slurm.run("squeue", "--noheader", "--states=all", "--format=%k %P %l %T").splitlines()
    assert [line.split()[2:] for line in shown if user.name in line] == [["short", "1:00", "COMPLETED"]]
    assert not traces(tmp_path)


def test_a_job_that_is_refused_or_keeps_waiting_is_reported_and_taken_back(login, slurm):
    refused = trial_job(login, jobyard_slurm={"partition": "nowhere"})
    assert refused["status"] == "failed" and "invalid partition" in refused["message"].lower()
    assert "jobyard_slurm" in refused["mend"]
    waiting = trial_job(login, timeout=3, jobyard_slurm={"begin": "now+1hour"})
    assert waiting["status"] == "failed" and "--timeout" in waiting["mend"]
    assert waiting["message"].startswith("a job had not started after 3s") and "(BeginTime)" in waiting["message"]
    assert not slurm.queue() and not traces(login.path)


def mount_on_the_nodes_only(slurm, script):
    for node in ("n1", "n2"):
        slurm.daemon("stop", f"slurmd-{node}")
        path = slurm.path / f"run/slurmd-{node}.json"
        recipe = json.loads(path.read_text())
        recipe["argv"][:0] = [shutil.which("unshare"), "--mount", "sh", "-ec", f'{script}\nexec "$@"', "sh"]
        path.write_text(json.dumps(recipe))
        slurm.daemon("start", f"slurmd-{node}")
    slurm.await_idle()


@pytest.mark.cluster
def test_what_only_the_nodes_lack_is_named(user, login, slurm, tmp_path):
    home, absent, local = slurm.home("slurm"), tmp_path / "absent", tmp_path / "local"
    make_folder(absent)
    make_folder(local)
    (absent / "python").symlink_to("/usr/bin/python3")
    mounts = f"mount --bind -o ro {home} {home}; mount -t tmpfs -o mode=755 none {absent}; mount -t tmpfs none {local}"
    mount_on_the_nodes_only(slurm, mounts)

    found = diagnosis(user, "-t", "slurm", "--job", exits=1)
    assert [key for key, each in found.items() if each["status"] != "ok"] == [("slurm", "job")]
    assert re.fullmatch(rf"on the node n[12], {home}/\S+ cannot be written", found["slurm", "job"]["message"])
    assert found["slurm", "job"]["mend"].startswith("Set jobyard_home")

    missing = "is missing, or is not the folder that this host has"
    for variable, path, problem in [
        ("jobyard_home", absent / "store", missing),
        ("jobyard_data", home / "data", "cannot be written"),
        ("jobyard_data", absent / "data", missing),
        ("jobyard_data", local / "data", missing),  # The job makes its own there, and succeeds.
        ("jobyard_python", absent / "python", "is missing"),
        ("jobyard_python", "/bin/false", "does not start as Python 3.8 or later"),
    ]:
        finding = trial_job(login, **{variable: str(path)})
        assert (finding["status"], finding["message"].partition(", ")[2]) == ("failed", f"{path} {problem}")
        assert finding["mend"].startswith(f"Set {variable}")
    assert trial_job(login)["status"] == "ok"
    assert not slurm.queue() and not traces(tmp_path)
