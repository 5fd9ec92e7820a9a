"""The test cluster is no kinder than a real one."""

import re

import pytest
from support.cluster import built
from support.modules import SYSTEMS, write_profile


def batch(slurm, folder, script, *options):
    (folder / "job.sh").write_text(f"#!/bin/bash\n{script}\n")
    slurm.as_user("sbatch", "--wait", "--output=out", *options, "job.sh", cwd=folder)
    return (folder / "out").read_text()


def test_the_settings_that_could_hide_a_fault_are_stock(slurm):
    config = dict(re.findall(r"^(\w+) += (.*)", slurm.run("scontrol", "show", "config"), re.MULTILINE))
    names = ("KillWait", "JobRequeue", "ReturnToService", "SlurmUser")
    assert [config[name] for name in names] == ["30 sec", "1", "0", "root(0)"]
    assert "GraceTime=10 " in slurm.run("scontrol", "show", "partition", "grace")


def test_the_hidden_partitions_nodes_are_hidden_from_the_user_who_may_use_them(slurm):
    def nodes(*options):
        return sorted(re.findall(r"NodeName=(\w+)", slurm.as_user("scontrol", *options, "show", "node")))

    assert (nodes(), nodes("--all")) == (["n1", "n2"], ["h1", "h2", "n1", "n2"])
    ran_on = slurm.as_user("srun", "--partition=hidden", "--nodes=2", "printenv", "SLURMD_NODENAME")
    assert sorted(ran_on.split()) == ["h1", "h2"]


def test_jobs_are_an_ordinary_users_with_and_without_ssh(login, user, slurm):
    login.run(run='echo "$(id -un) $HOME"')
    assert login.output().decode() == f"{slurm.user} {slurm.home('slurm')}\n"
    assert login.stored().path.stat().st_uid == slurm.uid != 0
    assert user.jobyard("run", user.job(target="slurm", run="id -un")).stdout == f"{slurm.user}\n"


def test_a_job_that_inherits_nothing_has_the_profile_and_slurms_commands(slurm, tmp_path):
    script = 'echo $SCRATCH; squeue -h -j $SLURM_JOB_ID -o %u; scontrol listpids $SLURM_JOB_ID | grep -c "^$$ "'
    assert batch(slurm, tmp_path, script, "--export=NONE").split() == [
        f"{slurm.home('slurm')}/scratch",
        slurm.user,
        "1",
    ]


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_users_login_shell_loads_a_module(slurm, tmp_path, system):
    write_profile(tmp_path, system)
    assert slurm.as_user("bash", "-lc", "module load tool && tool", env={"HOME": str(tmp_path)}) == "tool ran\n"


def test_the_user_can_run_the_examples_python(slurm):
    assert slurm.as_user(built("examples/bin/python"), "-c", "import json; print(json.dumps(None))") == "null\n"
