import json

import pytest
from support.waiting import eventually, is_running

# Leaves behind what real jobs leave: a child that has daemonised, and one that ignores TERM.
STUBBORN = """
setsid env -i /bin/sh -c '(sleep 600 & echo $! >> "$0/pids")' "$MARKS"
sh -c 'trap "" TERM; echo $$ >> "$MARKS/pids"; while :; do sleep 1; done' &
echo $$ >> "$MARKS/pids"
"""


def test_eight_hosts_start_together_and_one_failure_stops_all(user):
    run = f"""
        date +%s.%N >> "$MARKS/starts"
        {STUBBORN}
        if [ "$RANK" = 5 ]; then until [ -e "$MARKS/fail" ]; do sleep 0.1; done; echo "loss is NaN"; exit 7; fi
        sleep 600
    """
    user.jobyard("run", user.job(target="ssh", nodes=8, run=run), "-d")
    eventually(lambda: len(user.marked("pids")) == 24)
    starts = list(map(float, user.marked("starts")))
    assert max(starts) - min(starts) < 1
    assert all(map(is_running, user.marked("pids")))

    (user.marks / "fail").touch()  # No controller is running now.
    eventually(lambda: not any(map(is_running, user.marked("pids"))))

    waited = user.jobyard("wait", user.name, "-t", "node01", exits=1)
    assert "rank 5 on node06 exited with 7" in waited.stderr
    assert "loss is NaN" in waited.stderr
    record = user.record("status", user.name)
    assert (record["state"], record["reason"], record["exit_code"]) == ("failed", "error", 7)
    assert (record["failed_rank"], record["failed_host"]) == (5, "node06")


@pytest.mark.slow
def test_ranks_get_their_variables_and_their_logs_gather(user):
    run = "echo $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $NODE_RANK/$NNODES $MASTER_ADDR $FROM $(<$JOB_HOSTFILE)"
    result = user.jobyard("run", user.job(target="pair", nodes="all", procs=2, setup="export FROM=$TEST_HOST", run=run))
    assert sorted(result.stdout.splitlines()) == [
        "[0] 0/4 0/2 0/2 127.0.0.2 node01 127.0.0.2 127.0.0.3",
        "[1] 1/4 1/2 0/2 127.0.0.2 node01 127.0.0.2 127.0.0.3",
        "[2] 2/4 0/2 1/2 127.0.0.2 node02 127.0.0.2 127.0.0.3",
        "[3] 3/4 1/2 1/2 127.0.0.2 node02 127.0.0.2 127.0.0.3",
    ]
    assert user.jobyard("logs", "job.yml", "--rank", 2).stdout.startswith("2/4 0/2 1/2")


@pytest.mark.slow
def test_two_jobs_share_hosts_and_cancelling_one_leaves_the_other(user):
    program = """
import os, socket, time
marks, name = os.environ["MARKS"], os.environ["JOB_NAME"]
if os.environ["RANK"] == "0":
    server = socket.create_server((os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])))
print(os.getpid(), file=open(f"{marks}/{name}", "a"), flush=True)
while not os.path.exists(f"{marks}/finish"):
    time.sleep(0.1)
"""
    first, second = user.name + "-a", user.name + "-b"
    for name in (first, second):
        user.jobyard("run", user.job(name=name, target="pair", nodes=2, run=["python3", "-c", program]), "-d")
    eventually(lambda: len(user.marked(first) + user.marked(second)) == 4)

    assert user.record("cancel", first, "-t", "pair")["state"] == "cancelled"
    assert not any(map(is_running, user.marked(first)))
    assert all(map(is_running, user.marked(second)))
    (user.marks / "finish").touch()
    assert user.record("wait", second, "-t", "pair")["state"] == "succeeded"


def test_a_gang_is_retried_whole(user):
    run = """
        echo "$JOB_ATTEMPT:$RANK" >> "$MARKS/ran"
        until grep -q 1:0 "$MARKS/ran"; do sleep 0.1; done
        [ "$JOB_ATTEMPT$RANK" != 11 ]
    """
    result = user.jobyard("run", user.job(target="pair", nodes=2, retry={"error": 1}, run=run), "--json")
    assert json.loads(result.stdout)[0]["attempt"] == 2
    assert "Attempt 1 ended: rank 1 on node02 exited with 1" in result.stderr
    assert sorted(user.marked("ran")) == ["1:0", "1:1", "2:0", "2:1"]


@pytest.mark.slow
def test_hosts_may_share_a_home(user, tmp_path):
    (user.folder / "data.txt").write_text("shipped\n")
    shared = ("-e", f"jobyard_home={tmp_path / 'shared'}")
    result = user.jobyard(
        "run", user.job(target="pair", nodes=2, workdir=".", run='echo "$(cat data.txt) $JOB_DIR"'), *shared
    )
    assert len({line[4:] for line in result.stdout.splitlines()}) == 1
    assert result.stdout.count("shipped") == 2

    # The test hosts also share a boot id and a host name, so with one store they are one host.
    other = user.job(name=user.name + "-b", run='echo $TEST_HOST >> "$MARKS/ran"')
    for host in ("node01", "node02"):
        user.jobyard("run", other, "-t", host, *shared)
    assert user.marked("ran") == ["node01"]


@pytest.mark.slow
def test_a_member_that_cannot_take_part_stops_the_submit_and_leaves_the_name_free(user):
    job = user.job(target="pair", nodes=2, run='echo >> "$MARKS/ran"')
    error = user.json(
        "run",
        job,
        "-e",
        "jobyard_python={{ python[inventory_hostname] }}",
        "-e",
        '{"python": {"node01": "/usr/bin/python3", "node02": "/no/python"}}',
        exits=2,
    )["error"]
    assert "/no/python cannot be started" in error
    user.jobyard("status", job, exits=2)
    assert user.marked("ran") == []
    assert user.record("run", job)["state"] == "succeeded"


@pytest.mark.slow
def test_fetch_merges_what_every_member_wrote(user):
    run = """
        mkdir out
        echo $RANK | tee out/shard-$RANK > out/both
        [ $RANK = 0 ] || head -c 5000000 /dev/zero | tee "out/a b" > out/big
    """
    user.jobyard("run", user.job(target="pair", nodes=2, outputs=["out"], run=run))
    user.jobyard("fetch", "job.yml", "-o", "results")
    out = user.folder / "results" / user.name / "out"
    assert {path.name: path.read_bytes() for path in out.iterdir()} == {
        "shard-0": b"0\n",
        "shard-1": b"1\n",
        "both": b"0\n",
        "both@node02": b"1\n",
        "big": bytes(5_000_000),
        "a b": bytes(5_000_000),
    }
