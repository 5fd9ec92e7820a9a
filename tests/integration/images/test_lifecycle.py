"""Inside real Apptainer and real Podman, on hosts and under Slurm, a job's life is what it is outside."""

import os
import signal

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from support.target import ending, until
from support.waiting import eventually, is_running

AWKWARD = "a b\n$(touch $MARKS/evaluated)`touch $MARKS/evaluated`'\"\\ é\x01\x7f\n"
IDLE = "while :; do sleep 0.1 || :; done"
# Notes each TERM, and saves with a program of the image's, which therefore must still be there.
SAVER = f"""
    trap 'echo $RANK >> "$MARKS/terms"; saving=1' TERM
    echo $$ >> "$MARKS/pids"
    until [ -n "$saving" ]; do sleep 0.1 || :; done
    {until("may-save").replace("sleep 0.1", "sleep 0.1 || :")}
    echo "$(cat /version)" >> "$MARKS/saved"
"""


def assert_nothing_is_left(target):
    try:
        eventually(lambda: not target.leftovers(), timeout=60)
    except AssertionError:
        assert target.leftovers() == []


def test_ranks_get_their_variables_and_what_setup_has_left(target, cluster):
    target.variables["jobyard_setup"] = "export OF_THE_NODE=1 NCCL_DEBUG=site"
    target.variables["jobyard_env"] |= {"OF_THE_SITE": "site", "LD_LIBRARY_PATH": "/opt/host", "LANG": "POSIX"}
    setup = """
        export FROM_SETUP="$OVERRIDDEN$NODE_RANK" PATH=/mine:$PATH; unset FROM_IMAGE
        greet() { echo hello; }; umask 027; ulimit -Sn 321; mkdir -p sub; cd sub; echo shared > /tmp/note
    """
    run = """
        echo $RANK/$WORLD_SIZE $LOCAL_RANK $FROM_SETUP ${FROM_IMAGE-unset} $(greet) $(cat /tmp/note) ${PWD#$JOB_DIR}
        echo $(umask) $(ulimit -Sn) $(id -u) $(wc -l < $JOB_HOSTFILE) ${PATH:0:19}
        echo ${OF_THE_NODE-unset} $NCCL_DEBUG $OF_THE_SITE $LANG $([[ $LD_LIBRARY_PATH == *host* ]] || echo clean)
        printf %s "$TEXT" > "$MARKS/text-$RANK"; printf %s "$TOKEN" > "$MARKS/token-$RANK"
    """
    secrets = {"secrets": ["TOKEN"], "secret_values": {"TOKEN": f"hunter2{AWKWARD}"}}
    text = AWKWARD + "x" * 100_000  # More than a pipe holds.
    env = {"TEXT": text, "OVERRIDDEN": "job", "LANG": "POSIX"}
    record = target.run(nodes=2, procs=2, setup=setup, run=run, env=env, **secrets)
    assert record["state"] == "succeeded", record["log_tail"]
    for rank in range(4):
        assert target.output(str(rank)).decode().splitlines() == [
            f"{rank}/4 {rank % 2} job{rank // 2} unset hello shared /sub",
            f"0027 321 {cluster.uid} 2 /mine:/opt/tool/bin",
            "unset site site POSIX clean",
        ]
        assert (target.marks / f"text-{rank}").read_text() == text
        assert (target.marks / f"token-{rank}").read_text() == f"hunter2{AWKWARD}"
    assert not (target.marks / "evaluated").exists()
    assert_nothing_is_left(target)


@pytest.mark.parametrize("backend", ["host"])
def test_each_exit_code_comes_back_and_attempts_follow(target):
    run = 'case $JOB_ATTEMPT in 1) exit 42;; 2) exit 75;; 3) kill -KILL $$;; 4) echo "$FROM_IMAGE";; esac'
    record = target.run(run=["sh", "-c", run], retry={"error": 2, "timeout": 1})
    assert [each["exit_code"] for each in record["attempts"]] == [42, 75, 137, 0]
    assert target.output(attempt=4) == b"image\n"


@pytest.mark.parametrize("backend", ["slurm"])
def test_the_program_is_told_what_slurm_has_given_it(target):
    record = target.run(run='echo "$SLURM_JOB_ID $CUDA_VISIBLE_DEVICES"', resources={"gpus": 1})
    assert target.output().decode().split() == [record["native_id"], "0"]


@pytest.mark.parametrize("backend", ["host"])
def test_a_job_that_is_cancelled_while_its_container_starts_runs_nothing(target, runtime):
    # A stand-in holds the real runtime back until the supervisor has begun to stop.
    script = f"""#!/bin/bash
        [[ -z $JOB_DIR || " $* " != *" "@(run|exec)" "* ]] || {{ echo >> "$MARKS/starting"; {until("stopping")}; }}
        PATH=${{PATH#*:}} exec {runtime} "$@"
    """
    (target.folder / runtime).write_text(script)
    (target.folder / runtime).chmod(0o755)
    target.variables["jobyard_timeouts"] = {"stop": "2m"}
    target.variables["jobyard_setup"] = f"""
        (trap '[[ -z $JOB_DIR ]] || touch "$MARKS/stopping"; exit' TERM; touch "$MARKS/$$"; {IDLE}) &
        {until("$$")}; PATH={target.folder}:$PATH
    """
    target.submit(run='echo >> "$MARKS/ran"')
    target.await_marks("starting")
    assert (target.cancel()[0]["state"], target.marked("ran")) == ("cancelled", [])
    assert_nothing_is_left(target)


@pytest.mark.parametrize("backend", ["host"])
def test_a_missing_program_is_named(target):
    record = target.run(run=["no-such-program"])
    assert ending(record) == ("failed", "error", 127)
    assert "no-such-program" in record["log_tail"][-1]


def test_a_cancel_gives_each_rank_one_term_and_its_grace(target):
    target.variables["jobyard_timeouts"] = {"stop": "2m"}
    target.submit(nodes=2, run=SAVER)
    target.await_marks("pids", 2)
    canceller = os.fork()
    if not canceller:
        try:
            target.cancel()
        finally:
            os._exit(0)
    target.await_marks("terms", 2)
    assert target.record()["state"] == "running"
    target.mark("may-save")
    os.waitpid(canceller, 0)
    assert target.wait()["state"] == "cancelled"
    assert (sorted(target.marked("terms")), target.marked("saved")) == (["0", "1"], ["1", "1"])
    assert_nothing_is_left(target)


@pytest.mark.parametrize("backend", ["slurm"])
def test_slurms_term_to_every_process_leaves_the_program_its_save(target, cluster):
    number = target.submit(run=SAVER)["native_id"]
    (pid,) = target.await_marks("pids")
    cluster.run("scancel", number)
    target.await_marks("terms")
    assert is_running(pid)
    target.mark("may-save")
    assert target.wait()["state"] == "cancelled"
    assert (target.marked("terms"), target.marked("saved")) == (["0"], ["1"])
    assert_nothing_is_left(target)


def test_the_warning_reaches_each_rank_once_and_the_done_file_counts(target):
    run = """
        trap 'echo $RANK >> "$MARKS/warned"; warned=1' USR1
        echo >> "$MARKS/up"
        until [ -n "$warned" ]; do sleep 0.1; done
        sleep 0.5; touch "$JOB_DONE_FILE"
    """
    target.submit(procs=2, run=run, time="1h", checkpoint={"before": "1m", "signal": "USR1"})
    target.await_marks("up", 2)
    target.submit(procs=2, run=run, time="1h", checkpoint={"before": "59m59s", "signal": "USR1"})
    assert ending(target.wait()) == ("succeeded", None, 0)
    assert sorted(target.marked("warned")) == ["0", "1"]


@pytest.mark.parametrize("backend", ["host"])
def test_the_runtime_is_not_taken_for_a_handler_and_the_limit_ends_all(target):
    run = 'trap "" TERM; setsid sleep 600 & echo $! $$ > "$MARKS/pids"; sleep 600'
    target.submit(run=run, time="1h")
    pids = target.await_marks("pids")[0].split()
    target.submit(run=run, time="1h", checkpoint={"before": "59m59s", "signal": "USR1"})
    eventually(lambda: b"No process handles USR1" in target.output("jobyard"))
    target.submit(run=run, time="2s")
    assert ending(target.wait()) == ("failed", "timeout", None)
    assert not any(map(is_running, pids))
    assert_nothing_is_left(target)


@pytest.mark.parametrize(
    ("backend", "victims"),
    [("host", "outer"), ("host", "inner"), ("host", "both"), pytest.param("slurm", "both", marks=pytest.mark.slow)],
)
def test_nothing_survives_a_killed_supervisor(target, victims):
    target.submit(run='setsid sleep 600 & echo $$ >> "$MARKS/pids"; echo $! >> "$MARKS/pids"; trap "" TERM; sleep 600')
    pids = target.await_marks("pids", 2)
    outer, inner = target.supervisors()
    chosen = {"outer": [outer], "inner": [inner], "both": [outer, inner]}[victims]
    processes.send(chosen, signal.SIGSTOP)
    processes.send(chosen, signal.SIGKILL)
    assert target.wait()["state"] == "failed"
    eventually(lambda: not any(map(is_running, pids)) and not target.survivors())
    target.note_unreaped()
    # What a KILL has left no time to clear up, the next job does.
    target.name += "-next"
    assert target.run(run=["true"])["state"] == "succeeded"
    assert_nothing_is_left(target)


@pytest.mark.parametrize("backend", ["host"])
def test_a_runtime_that_is_terminated_is_no_success(target):
    target.submit(run=f'echo $$ >> "$MARKS/pids"; {until("finish")}; exit 7')
    (pid,) = map(int, target.await_marks("pids"))
    _, inner = target.supervisors()
    processes.send(set(processes.descendants([inner])) - {pid, *processes.descendants([pid])}, signal.SIGTERM)
    target.mark("finish")
    assert ending(target.wait()) == ("failed", "error", 7)


@pytest.mark.parametrize("backend", ["host"])
def test_a_server_of_setup_and_a_late_writer_are_served_as_outside(target):
    target.variables["jobyard_timeouts"] = {"stop": "2m"}
    setup = f"""(trap 'echo >> "$MARKS/stopped"; exit' TERM; {until("asked")}; cat /version > /tmp/answer; {IDLE}) &"""
    run = """
        touch "$MARKS/asked"; until [ -s /tmp/answer ]; do sleep 0.1; done
        exec > >(sleep 1; cat > "$MARKS/written"); cat /tmp/answer
    """
    assert target.run(setup=setup, run=run)["state"] == "succeeded"
    assert (target.marked("written"), len(target.marked("stopped"))) == (["1"], 1)
    assert_nothing_is_left(target)


@pytest.mark.parametrize("backend", ["host", pytest.param("slurm", marks=pytest.mark.slow)])
def test_memory_and_cpu_time_are_measured(target):
    run = """
        dd if=/dev/zero of=/dev/null bs=300M count=1
        until (($(cut -d' ' -f14 /proc/$$/stat) > 150)); do for ((i = 0; i < 50000; i++)); do :; done; done
    """
    usage = target.run(run=run)["usage"]
    assert 300 << 20 < usage["peak_memory_bytes"] < 450 << 20
    assert usage["cpu_s"] > 1.5


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["host"])
def test_a_benchmark_and_a_sweep_run_inside(target):
    benchmark = {"runs": 2, "warmup": 0, "clean": "rm -f /tmp/x", "check": "test -e /tmp/x"}
    record = target.run(run='cat /version > /tmp/x; echo >> "$MARKS/ran"', benchmark=benchmark)
    assert (record["state"], len(target.marked("ran"))) == ("succeeded", 2)
    target.name += "-sweep"
    run = 'echo $X $(cat /version) $(ls -A "$JOB_DIR/.." | grep -c point) >> "$MARKS/points"'
    assert target.run(matrix={"X": ["a", "b", "c"]}, run=run)["state"] == "succeeded"
    assert sorted(target.marked("points")) == ["a 1 1", "b 1 1", "c 1 1"]
    assert_nothing_is_left(target)
