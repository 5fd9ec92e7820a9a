"""What a job file says, on one node and on two."""

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from support.batch import only_on, slow_elsewhere, slow_on_slurm
from support.hooks import TELL, told
from support.pipelines import steps
from support.target import ending, until
from support.usage import MIB, holding
from support.waiting import eventually, is_running

NOTE_ATTEMPT = 'echo $JOB_ATTEMPT >> "$MARKS/ran"'


@pytest.mark.slow
def test_a_gang_has_the_submits_environment_and_is_measured(login, monkeypatch):
    odd = "a,b 'c' $(d)\ne"
    monkeypatch.setenv("INHERITED", odd)
    run = f'echo $RANK/$WORLD_SIZE $NODE_RANK $OMP_NUM_THREADS "$INHERITED"; {holding("$((20 + 50 * NODE_RANK))")}'
    record = login.run(run=run, nodes=2, procs=2, resources={"cpus": 2, "memory": "500M"}, time="5m")
    assert (ending(record), sorted(record["hosts"])) == (("succeeded", None, 0), ["n1", "n2"])
    assert [login.output(rank).decode() for rank in "03"] == [f"0/4 0 1 {odd}\n", f"3/4 1 1 {odd}\n"]
    peaks = [node["peak_memory_bytes"] / MIB for node in record["usage"]["nodes"]]
    assert peaks == pytest.approx([55, 155], abs=30)


@slow_on_slurm
def test_a_failure_on_the_second_node_stops_the_first_and_is_no_success(login):
    run = f'echo $$ >> "$MARKS/pids"; [ $RANK = 1 ] || sleep 600; {until("fail")}; echo bad; exit 7'
    login.submit(run=run, nodes="all")
    pids = login.await_marks("pids", 2)
    login.mark("fail")
    record = login.await_outcome()
    assert (ending(record), record["failed_rank"], record["log_tail"]) == (("failed", "error", 7), 1, ["bad"])
    assert not any(map(is_running, pids))


def test_no_exit_code_means_anything_to_the_scheduler_or_spends_the_timeout_budget(login):
    jobs = dict(zip((3, 85, 99, 100), steps(login, *"abcd"), strict=True))
    for code, job in jobs.items():
        job.submit(run=f"{NOTE_ATTEMPT}; exit {code}", time="1m", retry={"timeout": 5})
    assert [ending(job.await_outcome()) for job in jobs.values()] == [("failed", "error", code) for code in jobs]
    assert login.marked("ran") == ["1"] * 4


@slow_on_slurm
def test_a_secret_reaches_the_job_and_not_the_scheduler_and_the_hook_runs(login, scheduler, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret-value")
    noting = 'given=$(cat); { env; echo "$@" "$given"; } >> "$MARKS/sent"; $REAL "$@" <<<"$given"'
    login.stand_in(scheduler.submit_command, noting)
    secrets = {"secrets": ["TOKEN"], "secret_values": {"TOKEN": "s3cret-value"}}
    login.submit(run="echo ${#TOKEN} $TOKEN", hooks={"on_end": TELL}, **secrets)
    assert (told(login), login.output()) == (["succeeded,,0"], b"12 ********\n")
    assert "batch.sh" in "".join(login.marked("sent"))
    left = [path for path in login.path.rglob("*") if path.is_file() and path.suffix != ".pyz"]
    assert [path for path in left if b"s3cret" in path.read_bytes()] == []


@only_on("gridengine", "htcondor")
def test_credentials_that_the_scheduler_forwards_outrank_the_logins(login, scheduler, monkeypatch):
    forwarding = {"gridengine": "-v KRB5CCNAME=of-node", "htcondor": "-append environment=KRB5CCNAME=of-node"}
    login.stand_in(scheduler.submit_command, f'$REAL {forwarding[scheduler.login_node]} "$@"')
    monkeypatch.setenv("KRB5CCNAME", "of-login")
    monkeypatch.setenv("X509_USER_PROXY", "of-login")
    login.run(run="echo $KRB5CCNAME $X509_USER_PROXY")
    assert login.output() == b"of-node of-login\n"


@slow_on_slurm
def test_a_cancel_gives_term_and_grace_on_each_node(login, scheduler):
    login.variables["jobyard_timeouts"] = {"stop": "60s"}
    run = """trap 'sleep 2; echo $RANK >> "$MARKS/saved"; exit 0' TERM; echo >> "$MARKS/up"
    while :; do sleep 600 & wait; done  # A scheduler may signal the child some time before the shell."""
    login.submit(run=run, nodes=2)
    login.await_marks("up", 2)
    assert (login.cancel()[0]["state"], sorted(login.marked("saved"))) == ("cancelled", ["0", "1"])
    eventually(lambda: not scheduler.live(login.name))


@slow_on_slurm
def test_a_job_that_waits_says_so_and_can_be_cancelled_either_way(login, scheduler):
    ours, theirs = steps(login, "ours", "theirs")
    numbers = [job.submit(run="true", **{scheduler.login_node: scheduler.held})["native_id"] for job in (ours, theirs)]
    assert ours.record()["message"].startswith(f"in {scheduler.label}'s queue as job {numbers[0]} (")
    scheduler.cancel(numbers[1])
    assert (ours.cancel()[0]["state"], theirs.wait()["state"]) == ("cancelled", "cancelled")
    eventually(lambda: not scheduler.live(ours.name))


@slow_on_slurm
def test_a_job_that_can_never_start_is_refused_and_replaces_nothing(login, scheduler):
    login.submit(run="true", **{scheduler.login_node: scheduler.held})
    with pytest.raises(InvalidJob, match=r"never start|no suitable queues"):
        login.submit(run="false", if_active="replace", **{scheduler.login_node: scheduler.impossible})
    assert (login.stored().is_cancelled(), len(scheduler.live(login.name))) == (False, 1)


@slow_elsewhere
def test_a_python_that_the_nodes_lack_is_named(login):
    login.variables["jobyard_python"] = "/no/python3"
    record = login.run(run="true")
    assert ending(record) == ("failed", "error", None)
    assert "/no/python3" in record["message"]
