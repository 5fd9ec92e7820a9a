import json
import re
import shutil
import time
from pathlib import Path

import pytest
import yaml
from support.cluster import ROOT
from support.target import until
from support.waiting import eventually


def as_hpc(user, slurm, **variables):
    """Give the user the examples, and an inventory in which the test cluster is their `hpc`."""
    shutil.copytree(ROOT / "examples", user.folder, dirs_exist_ok=True)
    example = yaml.safe_load((ROOT / "examples/pretrain/inventory.yml").read_text())["all"]["hosts"]["hpc"]
    real = yaml.safe_load(slurm.inventory.read_text())["all"]["hosts"]["slurm"]
    user.inventories = [user.home / "inventory.yml"]
    user.inventories[0].write_text(yaml.safe_dump({"all": {"hosts": {"hpc": example | real | variables}}}))


@pytest.fixture
def conda(user, slurm):
    """The shared environment that the pretrain example pins."""
    as_hpc(user, slurm)
    conda = slurm.home("slurm") / "conda"
    shutil.rmtree(conda, ignore_errors=True)
    for version in ("v1", "v2"):
        (conda / version).mkdir(parents=True)
    (conda / "shared").symlink_to("v1")
    return conda


def pretrain(user, *settings):
    """The arguments that run the example. Its links have one second to work, which is one step."""
    settings = (f"name={user.name}", "time=15m1s", *settings)
    return ["run", "pretrain/job.yml", *(word for setting in settings for word in ("--set", setting))]


def links_of(record):
    return [(attempt["reason"], attempt["exit_code"]) for attempt in record["attempts"]]


def logs_of(record):
    logs = Path(record["job_dir"], "logs").iterdir()
    return [log.read_text() for log in sorted(logs, key=lambda log: int(log.stem.rpartition("_")[2]))]


def test_the_pretrain_example_goes_through_its_links_to_the_end_of_training(user, slurm, conda):
    record = user.record(*pretrain(user, "env.STEPS=3"))
    assert (record["state"], links_of(record)) == ("succeeded", [("timeout", 75), ("timeout", 75), (None, 0)])
    assert logs_of(record) == [
        f"2 GPUs and 24 CPUs, in {conda / 'v1'}\n"
        f"{user.name} (baseline, second try) begins at step {step}, and has 1 s\n"
        f"saved at step {step + 1} of 3\n"
        for step in range(3)
    ]
    eventually(lambda: not slurm.live(user.name))

    # That it has once been finished must not pass for the end of a longer training.
    short = user.record(*pretrain(user, "env.STEPS=6", "retry.timeout=1"), exits=1)
    assert (short["state"], short["reason"], links_of(short)) == ("failed", "timeout", [("timeout", 75)] * 2)
    assert links_of(user.record(*pretrain(user, "env.STEPS=6", "retry.timeout=1"))) == [(None, 0)]


@pytest.mark.slow
def test_the_pretrain_example_fails_at_a_crash_even_after_its_time_is_used_up(user, slurm, conda):
    (user.folder / "pretrain/checkpoints").write_text("A file, so the trainer cannot save.")
    # The trainer's own traceback is in the record, which `user.record` would take for jobyard's.
    (record,) = json.loads(user.start("jobyard", *pretrain(user), "--json").communicate()[0])
    assert (record["state"], links_of(record)) == ("failed", [("error", 1)])
    assert "NotADirectoryError" in logs_of(record)[0]
    eventually(lambda: not slurm.live(user.name))

    assert "time must be over 15m" in user.record(*pretrain(user, "time=15m"), exits=1)["log_tail"][-1]
    assert "more than the 8 per node" in user.json(*pretrain(user, "resources.gpus=9"), exits=2)["error"]


@pytest.mark.slow
def test_the_pretrain_example_launched_three_times_never_overlaps(user, conda):
    arguments = [*pretrain(user, "time=1h", "env.STEPS=5"), "--again", "-d", "--json"]
    launches = [user.start("jobyard", *arguments) for _ in range(3)]
    assert sorted(json.loads(launch.communicate()[0])[0]["run_number"] for launch in launches) == [1, 2, 3]
    (conda / "shared").unlink()
    (conda / "shared").symlink_to("v2")

    logs = "".join(logs_of(user.record("wait", user.name)))
    assert sorted(re.findall(r"begins at step (\d+), and has 2700 s", logs)) == ["0", "5", "5"]
    assert logs.count(f"in {conda / 'v1'}\n") == 3


@pytest.mark.slow
def test_the_long_run_example_goes_through_two_limits(user, slurm):
    as_hpc(user, slurm)
    result = user.jobyard("run", "long-run/job.yml")
    saved = re.findall(r"saved at step (\d+)", result.stdout)
    assert len(saved) >= 2
    assert re.findall(r"begins at step (\d+)", result.stdout) == ["0", *saved]
    assert result.stdout.endswith("pi is about 3.14159\n")
    assert "Attempt 2 ended: unfinished" in result.stderr


@pytest.mark.slow
def test_a_refusal_exits_2_and_a_retry_may_mend_a_failure(user):
    job = user.job(target="slurm", run='echo "$SLURM_JOB_PARTITION"; [ $SLURM_JOB_PARTITION = short ]')
    refused = user.jobyard("run", job, "--set", "slurm.partition=nope", exits=2)
    assert "invalid partition specified: nope" in refused.stderr
    plan = user.jobyard("run", job, "--check").stdout
    assert f"command: sbatch --job-name={user.name} --comment=" in plan
    assert re.search(r"verdict: sbatch: Job \d+ to start", plan)
    assert user.jobyard("run", job, exits=1).stdout == "main\n"
    assert user.jobyard("retry", user.name, "--set", "slurm.partition=short").stdout == "short\n"
    assert user.name in [record["name"] for record in user.json("list")]
    user.jobyard("remove", user.name, "--purge")
    user.jobyard("status", user.name, exits=2)


@pytest.mark.parametrize("options", [{"hold": True}, {}], ids=["pending", "running"])
@pytest.mark.slow
def test_scancel_ends_a_wait_as_cancelled(user, slurm, options):
    follower = user.start("jobyard", "run", user.job(target="slurm", run="echo up; sleep 600", slurm=options))
    assert "Submitted" in follower.stderr.readline()
    assert options or follower.stdout.readline() == "up\n"
    slurm.run("scancel", f"--name={user.name}")
    assert "cancelled in Slurm" in follower.communicate()[1]
    assert follower.returncode == 5


@pytest.mark.slow
def test_a_wait_rides_out_a_stopped_slurmctld(user, slurm):
    run = f"echo up; {until('stopped')}; echo still here; {until('go')}"
    follower = user.start("jobyard", "run", user.job(target="slurm", run=run))
    assert follower.stdout.readline() == "up\n"
    listing = slurm.home("slurm") / ".jobyard/listings/slurm-jobyard/own/listing.json"
    with slurm.without_controller():
        assert user.record("status", "job.yml", exits=4)["state"] == "unknown"
        latecomer = user.start("jobyard", "logs", "job.yml", "-f")
        assert latecomer.stdout.readline() == "up\n"
        eventually(lambda: "silence" in listing.read_text())
        (user.marks / "stopped").touch()
        assert follower.stdout.readline() == "still here\n"
    (user.marks / "go").touch()
    for process in (follower, latecomer):
        process.communicate()
        assert process.returncode == 0


@pytest.mark.cluster
@pytest.mark.slow
def test_waiting_for_several_jobs_asks_slurmctld_six_times_a_minute_at_most(user, slurm):
    run = f'echo >> "$MARKS/up"; {until("go")}'
    jobs = [user.job(f"{n}.yml", name=f"wait-{n}", target="slurm", run=run, slurm={"hold": n == 0}) for n in range(4)]
    waiters = [user.start("jobyard", "run", job) for job in jobs]
    assert all("Submitted" in waiter.stderr.readline() for waiter in waiters)
    eventually(lambda: len(user.marked("up")) == 3)
    listing = slurm.home("slurm") / ".jobyard/listings/slurm-jobyard/own/listing.json"
    eventually(lambda: listing.exists() and len(json.loads(listing.read_text())["jobs"]) == 4)
    written = listing.stat().st_mtime
    eventually(lambda: listing.stat().st_mtime > written)
    time.sleep(18)  # Renewals are 24 s apart, so the minute that follows is one of those with three.
    slurm.run("sdiag", "--reset")
    time.sleep(60)
    counts = re.findall(r"REQUEST_(?!STATS)\w+ +\( *\d+\) count:(\d+)", slurm.run("sdiag"))
    assert 0 < sum(map(int, counts)) <= 6
    (user.marks / "go").touch()
    slurm.run("scontrol", "release", *slurm.jobs("wait-0"))
    for waiter in waiters:
        waiter.communicate()
    assert [waiter.returncode for waiter in waiters] == [0] * 4


def test_slurm_submit_is_one_task_of_a_play(user):
    (user.folder / "job.slurm").write_text('#!/bin/bash\n#SBATCH -a 1-2\necho "$1 $SLURM_ARRAY_TASK_ID"\n')
    submit = {"jobyard.core.slurm_submit": {"name": user.name, "slurm": {"script": "job.slurm", "args": ["part"]}}}
    tasks = [
        {**submit, "check_mode": True, "register": "plan"},
        {**submit, "register": "first"},
        {**submit, "register": "second"},
        {
            "ansible.builtin.assert": {
                "that": [
                    "plan is changed",
                    "'#SBATCH -a 1-2' in plan.job.request.script",
                    "first.job.state == 'succeeded' and first.job.run_number == 1",
                    "second is not changed",
                ]
            }
        },
    ]
    shown = user.play([{"hosts": "slurm", "gather_facts": False, "tasks": tasks}]).stdout
    assert re.findall(r"^\[task .*", shown, re.MULTILINE) == ["[task 1] part 1", "[task 2] part 2"]


@pytest.mark.slow
def test_any_login_node_that_answers_will_do(user, slurm):
    real = yaml.safe_load(slurm.inventory.read_text())["all"]["hosts"]["slurm"]
    hosts = {"down": real | {"ansible_host": "127.0.0.250"}, "login1": real, "login2": real}
    user.inventories[0] = user.home / "inventory.yml"
    user.inventories[0].write_text(json.dumps({"hpc": {"hosts": hosts}}))
    job = user.job(target="hpc", run='echo >> "$MARKS/ran"', nodes=2)
    assert user.record("run", job)["changed"] is True
    assert user.record("run", job, "-t", "login2")["changed"] is False
    assert (user.record("status", user.name)["state"], len(user.marked("ran"))) == ("succeeded", 2)
