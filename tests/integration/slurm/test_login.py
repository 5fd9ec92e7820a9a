"""A job on Slurm gets the login environment of the user, who is not root."""

import json
import shutil
from pathlib import Path

import pytest
from support.cluster import make_folder
from support.modules import SYSTEMS, write_profile
from support.profiles import (
    SECRET,
    SHOW,
    append,
    expected,
    inventory,
    shown_in,
    traces_of,
    write_full_profile,
    write_profile_for,
)
from support.user import BIN, HOLD, MARK
from support.waiting import eventually, lines_of

COMMANDS = ("sbatch", "squeue", "scancel", "scontrol", "sinfo", "srun", "sacct")


@pytest.fixture
def home(slurm):
    """Afterwards it has its usual profile again."""
    home = slurm.home("slurm")
    yield home
    for name in (".zprofile", ".login", ".config/fish/config.fish"):
        (home / name).unlink(missing_ok=True)
    write_profile(home, "modules")


@pytest.fixture
def change_shell(slurm):
    """In the cluster's own /etc/passwd, which only its mount namespace has."""
    before = slurm.run("cat", "/etc/passwd")

    def write(text):
        slurm.run("sh", "-c", 'mountpoint -q /etc/passwd && printf %s "$0" > /etc/passwd', text)

    yield lambda shell: write(before.removesuffix("/bin/bash\n") + f"{shell}\n")
    write(before)


def local_inventory(user, backend):
    """For jobyard on the login node itself."""
    here = {"ansible_connection": "local", "ansible_python_interpreter": "/usr/bin/python3", "jobyard_backend": backend}
    (user.folder / "hosts.json").write_text(json.dumps({"all": {"hosts": {"here": here}}}))
    return user.folder / "hosts.json"


@pytest.mark.parametrize("system", SYSTEMS)
def test_setups_ranks_and_hooks_get_the_login(user, home, system):
    write_full_profile(home, system)
    hooks = {name: shown_in("hooks") for name in ("before_submit", "after_submit")}
    file = user.job(target="slurm", nodes=2, setup=shown_in("setup"), run=shown_in("run"), hooks=hooks)
    record = user.record("run", file, *inventory(jobyard_setup=shown_in("site"), jobyard_data="$SCRATCH/jobs"))
    for place in ("site", "setup", "run", "hooks"):
        assert user.marked(place) == [expected(home)] * 2, place
    assert Path(record["job_dir"]).parents[2] == home / "scratch/jobs"


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_script_and_its_tasks_get_the_login_in_each_attempt(user, home, system):
    append(write_full_profile(home, system), "export SLURM_MPI_TYPE=none SQUEUE_PARTITION=short SBATCH_PARTITION=again")
    (user.folder / "job.sh").write_text(
        f"#!/bin/bash\n{shown_in('script')}\nsrun bash -c '{shown_in('task')}'\n"
        'echo "$SLURM_MPI_TYPE $SLURM_JOB_PARTITION" >> "$MARKS/slurm"\n[ "$JOB_ATTEMPT" = 2 ] || exit 75\n'
    )
    user.jobyard("run", user.job(target="slurm", slurm={"script": "job.sh"}, retry={"timeout": 1}))
    assert user.marked("script") == user.marked("task") == [expected(home)] * 2
    assert user.marked("slurm") == ["none again"] * 2


@pytest.mark.parametrize("shell", ["dash", "zsh", "tcsh", "fish"])
def test_the_accounts_shell_reads_its_own_profile(user, home, change_shell, shell):
    change_shell(shutil.which(shell) or pytest.skip(f"no {shell}"))
    write_profile_for(shell, home)
    file = user.job(target="slurm", run=f"greet() {{ echo hello; }}; {shown_in('run')}")
    user.jobyard("run", file)
    user.jobyard("run", file, *inventory(jobyard_backend="host"))
    assert user.marked("run") == [expected(home)] * 2


def test_the_inventory_the_job_and_the_play_outrank_the_profile(user, home):
    append(home / ".profile", "export A=profile B=profile C=profile D=profile")
    job = {"name": user.name, "run": 'echo "got $A $B $C $D"', "env": {"D": "job"}}
    task = {"jobyard.core.slurm_submit": job, "environment": dict.fromkeys("BCD", "play")}
    variables = {"jobyard_env": dict.fromkeys("CD", "inventory")}
    plays = [{"hosts": "slurm", "gather_facts": False, "vars": variables, "tasks": [task]}]
    assert "got profile play inventory job\n" in user.play(plays).stdout


@pytest.mark.parametrize("backend", ["slurm", "host"])
def test_become_gives_the_login_of_the_user_that_it_becomes(user, slurm, home, backend):
    write_full_profile(home)
    shutil.which("su") or pytest.skip("no su")
    become = {"ansible_become": True, "ansible_become_method": "su", "ansible_become_user": slurm.user}
    file = user.job(target="here", run=f"id -un; {SHOW}")
    command = [BIN / "jobyard", "run", file, "-i", local_inventory(user, backend), *inventory(**become)]
    output = slurm.run("env", f"--chdir={user.folder}", f"HOME={user.home}", *command)
    assert output == f"{slurm.user}\n{expected(home)}\n"


def test_a_local_job_keeps_its_callers_functions_and_no_enclosing_jobs_variables(user, slurm, home):
    append(home / ".profile", "exit 1")
    (user.folder / "job.sh").write_text(
        '#!/bin/bash\nmodule load tool\necho "tool is ${TOOL:-MISSING}${SLURM_HINT:+ under a hint}"\n'
    )
    script = """
        module() { export TOOL=loaded; }; export -f module
        sbatch --quiet --wait -o plain.out job.sh; cat plain.out
        SLURM_JOB_ID=1 SLURM_HINT=nomultithread "$@"
    """
    file = user.job(target="here", slurm={"script": "job.sh"})
    command = [BIN / "jobyard", "run", file, "-i", local_inventory(user, "slurm")]
    assert slurm.as_user("bash", "-ec", script, "bash", *command, cwd=user.folder) == "tool is loaded\n" * 2


def test_a_profile_that_fails_sends_nothing_to_slurm(user, slurm, home):
    append(home / ".profile", f"echo {SECRET}; exec true")
    file = user.job(target="slurm", run='echo "[$SCRATCH]"', hooks={"before_submit": MARK})
    refusal = user.json("run", file, exits=2)["error"]
    assert "jobyard_login_shell: false" in refusal and SECRET not in refusal
    assert slurm.jobs(user.name) == user.marked("ran") == []
    assert user.jobyard("run", file, *inventory(jobyard_login_shell=False)).stdout == "[]\n"


def test_a_run_without_a_note_is_cancelled_although_the_profile_is_broken(user, slurm, home):
    file = user.job(target="slurm", run=MARK, slurm={"hold": True})
    user.jobyard("run", file, "-d")
    shutil.rmtree(home / ".jobyard/logins")  # As in the store of an earlier release.
    append(home / ".profile", "exit 1")
    assert user.record("cancel", file)["state"] == "cancelled"
    assert slurm.live(user.name) == []


def test_a_job_is_not_filed_under_one_cluster_and_sent_to_another(user, slurm, home, tmp_path):
    user.jobyard("run", user.job("first.yml", name=f"{user.name}-first", target="slurm", run="true"), "-d")
    other = tmp_path / "other.conf"
    other.write_text(Path(slurm.environment["SLURM_CONF"]).read_text().replace("Name=jobyard", "Name=other"))
    append(home / ".profile", f"export SLURM_CONF={other}")
    refusal = user.json("run", user.job(target="slurm", run=MARK), exits=2)["error"]
    assert "now leads to the cluster other, and no longer to jobyard" in refusal and slurm.jobs(user.name) == []
    write_profile(home, "modules")
    assert "now leads to the cluster jobyard" in user.json("run", "job.yml", exits=2)["error"]
    user.jobyard("run", "job.yml")
    assert user.marked("ran") == ["slurm"]


def test_an_unset_variable_in_the_data_folder_is_refused(user, slurm):
    refusal = user.json("run", user.job(target="slurm", run=MARK), *inventory(jobyard_data="${WORK}/jobs"), exits=2)
    assert "jobyard_data: $WORK is not set on slurm" in refusal["error"] and slurm.jobs(user.name) == []


def test_a_secret_of_the_profile_reaches_the_job_alone(user, home):
    append(home / ".profile", f"set -x; export TOKEN={SECRET}")
    file = user.job(target="slurm", run=f'echo ${{#TOKEN}} > "$MARKS/length"; {HOLD}')
    result = user.jobyard("run", file, "-d", "-vvvv")
    assert eventually(lambda: user.marked("length")) == [str(len(SECRET))]
    assert SECRET not in result.stdout + result.stderr and traces_of(SECRET, home) == []


@pytest.mark.cluster
def test_a_slurm_that_only_the_profile_knows_takes_one_login_for_each_start(user, slurm, home, tmp_path):
    def install(folder):
        make_folder(folder)
        for name in COMMANDS:
            shutil.copy(shutil.which(name), folder)
        (home / ".profile").write_text(
            f"echo >> ~/logins\nexport PATH={folder}:$PATH SLURM_CONF={slurm.environment['SLURM_CONF']}\n"
        )

    install(tmp_path / "old")
    for name in COMMANDS:  # In the cluster's own mount namespace.
        slurm.run("mount", "--no-mtab", "--bind", "/dev/null", shutil.which(name))
    slurm.run("mount", "--no-mtab", "-t", "tmpfs", "tmpfs", "/etc/slurm")

    gang = user.job("gang.yml", name="gang", target="slurm", nodes=2, run="sinfo --version")
    assert user.record("run", gang)["hosts"] == ["n1", "n2"]
    file = user.job(target="slurm", run=MARK, slurm={"hold": True})
    assert "cannot be run" in user.json("run", file, *inventory(jobyard_login_shell=False), exits=4)["error"]
    job_id = user.record("run", file, "-d")["native_id"]
    assert user.record("status", file)["state"] == "pending"
    assert len(lines_of(home / "logins")) == 2

    install(tmp_path / "new")  # As an upgrade of Slurm does.
    shutil.rmtree(tmp_path / "old")
    assert user.record("status", file)["state"] == "pending"
    assert user.record("cancel", file)["state"] == "cancelled"
    assert len(lines_of(home / "logins")) == 3
    asked = slurm.as_user("bash", "-lc", f"squeue --noheader --states=all --jobs={job_id} --format=%T")
    assert asked == "CANCELLED\n"
