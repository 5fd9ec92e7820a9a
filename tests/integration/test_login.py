"""A job on plain hosts gets the login environment of each, and a local job its caller's."""

import shlex
import subprocess
from pathlib import Path

import pytest
from support.cluster import started
from support.modules import write_profile
from support.profiles import SECRET, append, expected, inventory, shown_in, traces_of, write_full_profile
from support.user import BIN, HOLD, MARK, User
from support.waiting import eventually


@pytest.fixture
def ssh(tmp_path):
    """Two hosts of the test's own, since it gives them profiles."""
    with started("ssh", tmp_path / "ssh", HOSTS="2") as cluster:
        yield cluster


@pytest.fixture
def user(tmp_path, ssh):
    user = User(tmp_path, ssh.inventory)
    yield user
    user.close_connections()


@pytest.fixture
def homes(ssh):
    """The first has Environment Modules, and the second Lmod."""
    write_full_profile(ssh.home("node01"), "modules")
    write_full_profile(ssh.home("node02"), "lmod")
    return ssh.home("node01"), ssh.home("node02")


def test_each_host_of_a_gang_gives_its_own_to_setups_run_and_hooks(user, homes):
    hooks = {name: shown_in("hooks") for name in ("before_submit", "after_submit")}
    run = f'{shown_in("run")}; echo "$JOB_DIR" >> "$MARKS/dirs"'
    file = user.job(target="ssh", nodes=2, setup=shown_in("setup"), run=run, hooks=hooks)
    user.jobyard("run", file, *inventory(jobyard_setup=shown_in("site"), jobyard_data="$SCRATCH/jobs"))
    for place in ("site", "setup", "run"):
        assert sorted(user.marked(place)) == list(map(expected, homes))
    assert user.marked("hooks") == [expected(homes[0])] * 2
    assert sorted(Path(path).parents[2] for path in user.marked("dirs")) == [home / "scratch/jobs" for home in homes]


def test_each_host_of_a_sweep_gives_its_own(user, homes):
    both = 'until [ "$(sort -u "$MARKS/run" | wc -l)" = 2 ]; do sleep 0.1; done'
    file = user.job(target="ssh", matrix={"POINT": [1, 2]}, run=f"{shown_in('run')}; {both}", time="2m")
    user.jobyard("run", file)
    assert sorted(user.marked("run")) == list(map(expected, homes))


def test_the_inventory_the_job_and_the_play_outrank_the_profile(user, homes):
    append(homes[0] / ".profile", "export A=profile B=profile C=profile D=profile")
    job = {"name": user.name, "run": 'echo "got $A $B $C $D"', "env": {"D": "job"}}
    task = {"jobyard.core.host_job": job, "environment": dict.fromkeys("BCD", "play")}
    variables = {"jobyard_env": dict.fromkeys("CD", "inventory")}
    plays = [{"hosts": "node01", "gather_facts": False, "vars": variables, "tasks": [task]}]
    assert "got profile play inventory job\n" in user.play(plays).stdout


def test_a_module_that_bashrc_has_loaded_survives_the_profiles_new_path(user, ssh):
    """sshd's bash reads ~/.bashrc first, and Debian's /etc/profile then sets PATH afresh."""
    home = ssh.home("node01")
    append(write_profile(home, "modules").rename(home / ".bashrc"), "module load tool")
    (home / ".profile").write_text(". ~/.bashrc\n")
    assert user.jobyard("run", user.job(target="node01", run="tool")).stdout == "tool ran\n"


@pytest.mark.parametrize("shape", [{"nodes": 2}, {"matrix": {"POINT": [1, 2]}}], ids=["gang", "sweep"])
def test_a_host_whose_profile_fails_keeps_the_whole_job_from_running(user, homes, shape):
    append(homes[1] / ".profile", f"echo {SECRET}; exit 0")
    file = user.job(target="ssh", **shape, setup=MARK, run='echo "[$SCRATCH]" >> "$MARKS/run"')
    refusal = user.json("run", file, exits=2)["error"]
    assert "On node02, the login shell" in refusal and "jobyard_login_shell: false" in refusal
    assert SECRET not in refusal and user.marked("ran") == []

    user.jobyard("run", file, *inventory(jobyard_login_shell=False))
    assert user.marked("run") == ["[]"] * 2


def test_only_a_start_needs_the_profile(user, homes):
    file, data = user.job(target="node01", run=HOLD), inventory(jobyard_data="${SCRATCH}/jobs")
    job_dir = Path(user.record("run", file, "-d", *data)["job_dir"])
    append(homes[0] / ".profile", "sleep 600")
    hurried = (*data, *inventory(jobyard_timeouts={"login": "1s"}))
    assert user.record("run", file, "-d", *hurried)["run_number"] == 1
    assert user.record("cancel", file, *hurried)["state"] == "cancelled"
    assert "jobyard_timeouts.login" in user.json("run", file, "--again", *hurried, exits=2)["error"]
    assert job_dir.parents[2] == homes[0] / "scratch/jobs" and job_dir.is_dir()
    user.jobyard("remove", file, "--purge", *hurried)
    assert not job_dir.exists()


def test_a_secret_of_the_profile_reaches_the_job_alone(user, homes, tmp_path):
    append(homes[0] / ".profile", f"set -x; export TOKEN={SECRET}")
    file = user.job(target="node01", run=f'echo ${{#TOKEN}} > "$MARKS/length"; {HOLD}')
    result = user.jobyard("run", file, "-d", "-vvvv", ANSIBLE_LOG_PATH=str(tmp_path / "ansible.log"))
    assert eventually(lambda: user.marked("length")) == [str(len(SECRET))]
    assert SECRET not in result.stdout + result.stderr and traces_of(SECRET, tmp_path) == []
    user.finish()


@pytest.mark.parametrize(
    ("variables", "problem"),
    [
        ({"jobyard_data": "$WORK/jobs"}, "jobyard_data: $WORK is not set on node01"),
        ({"jobyard_data": "${WORK:-/tmp}/jobs"}, "only $NAME and ${NAME} can be expanded"),
        ({"jobyard_home": "$SCRATCH/store"}, "jobyard_home: $SCRATCH is not expanded"),
    ],
)
def test_a_variable_that_cannot_be_expanded_makes_no_folder(user, homes, variables, problem):
    assert problem in user.json("run", user.job(target="node01", run=MARK), *inventory(**variables), exits=2)["error"]
    assert user.marked("ran") == list(homes[0].glob("$*")) == []


def test_files_in_a_folder_named_after_the_variable_are_not_left_behind(user, homes):
    file = user.job(target="node01", run='echo step >> checkpoint; cat checkpoint; test -e "$MARKS/finish"')
    # An earlier release took the name as it stood, which a variable whose value is that name imitates.
    as_before = inventory(jobyard_data="$LITERAL/jobs", jobyard_env={"LITERAL": "$SCRATCH"})
    earlier = Path(user.record("run", file, *as_before, exits=1)["job_dir"])
    assert earlier.parents[2] == homes[0] / "$SCRATCH/jobs"

    data = inventory(jobyard_data="$SCRATCH/jobs")
    refusal = user.json("run", file, "--again", *data, exits=2)["error"]
    subprocess.run(refusal.splitlines()[-1], shell=True, check=True)
    user.finish()
    assert user.jobyard("run", file, "--again", *data).stdout == "step\nstep\n"
    assert earlier.resolve().parents[2] == homes[0] / "scratch/jobs"
    user.jobyard("remove", file, "--purge", *data)
    assert list(homes[0].rglob("checkpoint")) == []


def test_a_local_job_keeps_its_callers_environment_with_the_functions(local_user, tmp_path):
    user = local_user
    profile = write_full_profile(tmp_path / "caller")
    (user.home / ".profile").write_text("exit 1\n")
    file = user.job(setup=shown_in("setup"), run=shown_in("run"), hooks={"before_submit": shown_in("hook")})
    script = f'. {shlex.quote(str(profile))}; export -f greet; for _ in 1 2; do "$@"; done'
    command = [BIN / "jobyard", "run", file, "--again", *inventory(jobyard_data="$SCRATCH/jobs")]
    user.call("/bin/bash", "-ec", script, "bash", *command)
    for place in ("setup", "run", "hook"):
        assert user.marked(place) == [expected(profile.parent)] * 2
    assert (profile.parent / "scratch/jobs/host-localhost").is_dir()
