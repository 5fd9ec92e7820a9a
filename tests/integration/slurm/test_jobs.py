import os

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from support.checkpoint import warn_when_up
from support.slurm import faulty
from support.target import ending, until
from support.waiting import eventually, is_running


def test_a_gang_gets_its_nodes_resources_and_variables(login, slurm):
    run = "echo $RANK/$WORLD_SIZE $NODE_RANK $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES $JOB_TIME_SEC"
    run += ' "$ODD"'
    odd = "a,b 'c' $d"
    record = login.run(
        run=run,
        nodes=2,
        procs=2,
        resources={"cpus": 4, "gpus": 2, "memory": "1.5G"},
        time="1h",
        checkpoint={"before": "15m"},
        env={"ODD": odd},
    )
    assert (ending(record), record["hosts"]) == (("succeeded", None, 0), ["n1", "n2"])
    assert login.output("0").decode() == f"0/4 0 n1 0,1 2700 {odd}\n"
    assert login.output("3").decode() == f"3/4 1 n2 0,1 2700 {odd}\n"
    shown = slurm.shown(record["native_id"])
    assert (shown["NumCPUs"], shown["MinMemoryNode"], shown["TimeLimit"]) == ("8", "1.50G", "01:00:00")


def test_the_first_failure_stops_every_node_and_slurm_has_its_exit_code(login, slurm):
    run = f'echo $$ >> "$MARKS/pids"; [ $RANK = 1 ] || sleep 600; {until("fail")}; echo bad; exit 7'
    login.submit(run=run, nodes="all")
    pids = login.await_marks("pids", 2)
    login.mark("fail")
    record = login.wait()
    assert (record["message"], record["log_tail"]) == ("rank 1 on n2 exited with 7", ["bad"])
    assert not any(map(is_running, pids))
    eventually(lambda: slurm.shown(record["native_id"])["ExitCode"] == "7:0")


def test_run_may_call_srun(login):
    login.run(run="srun sh -c 'echo $SLURM_STEP_ID $SLURM_CPUS_PER_TASK'", resources={"cpus": 3})
    assert login.output() == b"0 3\n"


def test_the_warning_reaches_a_program_under_srun_and_kills_nothing_else(login):
    (login.folder / "saves.py").write_text(
        "import os, signal, sys, time\nsignal.signal(signal.SIGUSR1, lambda *_: sys.exit(print('saved')))\n"
        "print(file=open(os.environ['MARKS'] + '/up', 'a'), flush=True)\ntime.sleep(600)\n"
    )
    run = "srun sh -c 'python3 saves.py; echo shell lives'"
    warn_when_up(login, 1, run=run, workdir=".")
    assert (ending(login.wait()), login.output()) == (("failed", "timeout", 0), b"saved\nshell lives\n")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"slurm": {"partition": "nope"}}, "invalid partition specified: nope"),
        ({"slurm": {"partiton": "main"}}, "unrecognized option"),
        ({"resources": {"gpus": 9}}, "Requested node configuration is not available"),
        ({"slurm": {"partition": "short"}, "time": "1h"}, "can never start"),
        ({"slurm": {"partition": "short"}, "nodes": 2}, "can never start"),
        ({"slurm": {"partition": "short", "dependency": "singleton"}, "time": "1h"}, "can never start"),
        ({"slurm": {"array": "0-1001"}}, "Invalid job array specification"),
        ({"slurm": {"chdir": "/no/such/folder"}}, "is not a folder"),
        ({"slurm": {"container_image": "ubuntu"}}, "would put jobyard's supervisor into the container"),
        ({"slurm": {"output": "~/logs/%j.out"}}, "expands neither"),
        ({"slurm": {"error": "$SCRATCH/%j.err"}}, "expands neither"),
        ({"run": "#!/bin/bash\n#SBATCH --nodes=2\ntrue"}, "never sees its #SBATCH lines"),
        ({"slurm": {"container": "/bundle"}}, "would put jobyard's supervisor into the container"),
        ({"slurm": {"partition": "main"}, "checkpoint": {"before": "1m"}}, "needs time"),
        ({"slurm": {"time": "2"}, "checkpoint": {"before": "2m"}}, "must be shorter than"),
    ],
)
def test_a_refusal_has_its_cause_and_leaves_the_name_free(login, slurm, fields, words):
    with pytest.raises(InvalidJob, match=words):
        login.submit(**{"run": "true", **fields})
    assert slurm.live(login.name) == []
    with pytest.raises(InvalidJob, match="There is no job"):
        login.record()
    assert login.run(run="true")["state"] == "succeeded"


def test_a_container_that_a_variable_asks_for_is_refused(login):
    login.variables["jobyard_env"]["SBATCH_CONTAINER"] = "/bundle"
    with pytest.raises(InvalidJob, match="would put jobyard's supervisor into the container"):
        login.submit(run="true")


def test_a_pending_job_shows_its_reason_and_can_be_cancelled(login, slurm):
    number = login.submit(run="true", slurm={"hold": True})["native_id"]
    assert login.record()["message"] == f"in Slurm's queue as job {number} (JobHeldUser)"
    assert login.cancel()[0]["state"] == "cancelled"
    assert slurm.jobs(login.name, "%T") == ["CANCELLED"]


def test_a_job_whose_dependency_has_failed_is_not_waited_on(login, slurm):
    other = slurm.as_user("sbatch", "--parsable", "--hold", "--wrap=false").strip()
    login.submit(run="true", slurm={"dependency": f"afterok:{other}"})
    slurm.run("scontrol", "release", other)
    assert "its dependency can never be met" in login.wait()["message"]
    assert slurm.live(login.name) == []


@pytest.mark.parametrize("size", [{"time": "1h"}, {"nodes": 2}], ids=str)
def test_a_queued_job_that_is_over_the_partitions_limit_is_refused_at_once(login, tmp_path, size):
    # By then Slurm's reason is the dependency.
    login.variables["jobyard_env"]["PATH"] = faulty(tmp_path / "bin", "sbatch", '$REAL "$@" && sleep 2')
    login.submit(run="true", slurm={"hold": True})
    with pytest.raises(InvalidJob, match="can never start"):
        login.submit(run="false", if_active="queue", slurm={"partition": "short"}, **size)


def test_a_job_that_may_be_shortened_to_the_partitions_limit_is_not_refused(login):
    assert login.run(run="true", time="1h", slurm={"partition": "short", "time_min": "5"})["state"] == "succeeded"


def test_a_gang_starts_where_sbatch_exports_nothing(login):
    record = login.run(run='echo "$WORD"', env={"WORD": "a,b"}, nodes=2, slurm={"export": "NIL"})
    assert (record["state"], login.output("1")) == ("succeeded", b"a,b\n")


def test_scancel_of_a_gang_is_no_loss_although_slurm_is_slow_to_say_so(login, slurm, tmp_path):
    login.variables["jobyard_env"]["PATH"] = faulty(tmp_path / "bin", "squeue", 'sleep 1.5; $REAL "$@"')
    record = login.submit(run='echo >> "$MARKS/up"; sleep 600', nodes=2, retry={"lost": 3, "error": 3})
    login.await_marks("up", 2)
    slurm.run("scancel", record["native_id"])
    eventually(lambda: not slurm.live(login.name))
    assert (login.record()["state"], len(login.marked("up"))) == ("cancelled", 2)


def test_variables_of_an_enclosing_job_do_no_harm_and_secrets_stay_out_of_slurm(login, slurm, monkeypatch, tmp_path):
    for name, value in {
        "SLURM_MEM_PER_CPU": "9999999",
        "SLURM_EXPORT_ENV": "NONE",
        "SQUEUE_PARTITION": "short",
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("TOKEN", "s3cret-value")
    login.variables["jobyard_env"]["PATH"] = faulty(
        tmp_path / "bin", "sbatch", '{ env; echo "$@"; cat "${@: -1}"; } > "$MARKS/sent"; $REAL "$@"'
    )
    run = f"{until('go')}; srun sh -c 'echo ${{#TOKEN}} $TOKEN'"
    login.submit(run=run, secrets=["TOKEN"], secret_values={"TOKEN": os.environ["TOKEN"]})
    eventually(lambda: login.record()["state"] == "running")
    login.mark("go")
    assert (login.wait()["state"], login.output()) == ("succeeded", b"12 ********\n")
    sent = "\n".join(login.marked("sent"))
    assert "--job-name" in sent
    assert "s3cret" not in sent


def test_check_shows_what_would_be_sent_and_sends_nothing(login, slurm):
    login.variables["jobyard_limits"] = {"cpus_per_gpu": 12}
    record = login.lead(check=True, run="true", resources={"gpus": 2}, time="1h", slurm={"partition": "short"})[
        "record"
    ]
    request = record["request"]
    assert request["command"].startswith(
        f"sbatch --job-name={login.name} --cpus-per-task=24 --time=1:00:00 --partition=short --gres=gpu:2 --comment="
    )
    assert request["script"].startswith("#!/bin/bash\n")
    assert "using 24 processors" in request["verdict"]
    assert "partition short allows 10:00" in request["verdict"]
    assert (slurm.jobs(login.name), login.home().exists()) == ([], False)


def test_check_shows_the_very_script_that_a_submit_sends(login, slurm):
    shown = login.lead(check=True, run="true")["record"]["request"]["script"]
    number = login.submit(run="true", slurm={"hold": True})["native_id"]
    assert slurm.run("scontrol", "write", "batch_script", number, "-") == shown
