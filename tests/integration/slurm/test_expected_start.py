import pytest
from ansible_collections.jobyard.core.plugins.module_utils._operations import info
from support.waiting import eventually


def test_a_pending_job_has_the_start_that_slurm_plans_for_it(login, slurm):
    # Neither the user's zone nor their taste in dates may shift it.
    login.variables["jobyard_env"] = {"TZ": "Asia/Tokyo", "SLURM_TIME_FORMAT": "relative"}
    blocker = slurm.as_user("sbatch", "--parsable", "--nodes=2", "--exclusive", "--time=90", "--wrap=sleep 600").strip()
    eventually(lambda: slurm.shown(blocker)["JobState"] == "RUNNING")
    job_id = login.submit(run="sleep 600", time="5m")["native_id"]

    expected = eventually(lambda: login.record()["expected_start"])
    in_utc = slurm.run("env", "TZ=UTC", "squeue", "--noheader", "--start", f"--jobs={job_id}", "--format=%S")
    assert expected == f"{in_utc.strip()}Z"
    for _ in range(2):  # The second answer comes from the stored listing.
        assert login.call(info.all_jobs, is_watching=True)["records"][0]["expected_start"] == expected

    slurm.run("scancel", blocker)
    eventually(lambda: login.record()["state"] == "running")
    assert login.record()["expected_start"] is None


@pytest.mark.slow
def test_list_status_and_the_watch_show_it_in_local_time(user):
    user.jobyard("run", "-d", user.job(run="true", target="slurm", slurm={"begin": "2035-03-04T05:06:00"}))
    utc = user.record("status", user.name)["expected_start"]
    assert utc.startswith("2035-03-0")
    shown = utc[:16].replace("T", " ")
    assert f"expected start  {shown}" in user.jobyard("status", user.name, TZ="UTC").stdout
    assert f"expected to start {shown[5:]}" in user.jobyard("list", TZ="UTC").stdout
    watch = user.on_terminal("list", "--watch", TZ="UTC")
    watch.expect(f"expected to start {shown[5:]}")
    watch.close(force=True)
