import pytest
from ansible_collections.jobyard.core.plugins.module_utils._doctor.slurm import examine
from support.doctor import diagnosis
from support.slurm import faulty


def test_a_sound_cluster_passes_and_gets_no_job(user, slurm):
    found = diagnosis(user, "-t", "slurm", exits=0)
    assert [check for _, check in found] == ["inventory", "connection", "python", "system", "home", "slurm"]
    version = slurm.run("sinfo", "--version").strip()
    assert found["slurm", "slurm"]["message"] == f"{version} answers; 2 of 2 nodes are up, and it would take a job"
    assert not slurm.jobs("jobyard-doctor")


@pytest.mark.cluster(MESSAGE_TIMEOUT="2")
def test_what_keeps_slurm_from_running_a_job_is_named(login, slurm, tmp_path):
    def examined(options=None, **environment):
        site = {**login.site(), "slurm": options or {}, "env": environment}
        (finding,) = login.as_user(lambda: examine(site, {}))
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
