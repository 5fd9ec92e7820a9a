"""Submits that are killed, that race, or that leave a gang half launched."""

import json

import pytest
from support.crashes import each_kill
from support.promise import race
from support.waiting import eventually, is_running
from support.witness import Witness

pytest_plugins = ["support.target"]

SECRET = {"secrets": ["TOKEN"], "secret_values": {"TOKEN": "hunter2-xyz"}}


@pytest.mark.parametrize(
    "case",
    ["gang", *(pytest.param(case, marks=pytest.mark.slow) for case in ("one host", "new store", "hooks", "replace"))],
)
def test_a_submit_killed_at_any_step_and_repeated_runs_the_job_once(target, tmp_path, case):
    nodes, is_replacing = (2 if case == "gang" else 1), case == "replace"
    (target.folder / "code").write_text("shipped")
    fields = {**SECRET, "nodes": nodes, "workdir": ".", "if_active": "replace" if is_replacing else "attach"}
    if case == "hooks":
        fields["hooks"] = {"before_submit": "true", "after_submit": "true"}
    target.run(**fields, run="true")  # So that the steps are the same each time.
    witnesses = []

    def submit():
        return target.submit(**fields, run=witnesses[-1].held(before='[ "$(<code)" = shipped ]'))

    def next_submit(number):
        target.name = f"job{number}"
        witnesses.append(Witness(tmp_path / target.name))
        if case == "new store":
            target.path = tmp_path / target.name
        if is_replacing:
            target.submit(run=witnesses[-1].held(label="old", before='trap "sleep 0.3; exit" TERM'))
            witnesses[-1].await_starts()
        return submit

    steps = []
    for step in each_kill(next_submit):
        steps.append(step)
        number = submit()["run_number"]
        witnesses[-1].await_starts(nodes + is_replacing)
        witnesses[-1].release()
        assert target.wait(number)["state"] == "succeeded", step

    eventually(lambda: not target.processes())  # A late supervisor has had its chance.
    for witness in witnesses:
        witness.check(starts=nodes + is_replacing, ends=nodes)
    assert [steps.count(f"os.link {part}.json") for part in ("intent", "secrets", "receipt")] == [nodes] * 3
    assert sum(step.startswith("subprocess.Popen") for step in steps) >= nodes
    assert [path for path in tmp_path.rglob("*") if path.is_file() and b"hunter2-xyz" in path.read_bytes()] == []
    assert list(tmp_path.rglob("*gang-key-*")) == []


@pytest.mark.parametrize("nodes", [1, 2])
def test_twenty_racing_submits_give_one_run(target, witness, nodes):
    target.run(nodes=nodes, run="true")  # Or each would compile the runtime.
    assert race(target, [{"run": witness.held(), "nodes": nodes}] * 20) == [(2, "attached")] * 19 + [(2, "started")]
    witness.release()
    assert target.wait()["state"] == "succeeded"
    eventually(lambda: not target.processes())
    witness.check(starts=nodes, ends=nodes)


@pytest.mark.slow
def test_twenty_racing_commands_give_one_run(user, witness):
    file = user.job(target="pair", nodes=2, run=witness.held())
    racers = [user.start("jobyard", "run", file, "-d", "--json") for _ in range(20)]
    answers = [racer.communicate() for racer in racers]
    assert [racer.returncode for racer in racers] == [0] * 20, answers
    records = [json.loads(stdout)[0] for stdout, _ in answers]
    assert sorted((record["run_number"], record["changed"]) for record in records) == [(1, False)] * 19 + [(1, True)]
    witness.release()
    assert user.record("wait", file)["state"] == "succeeded"
    witness.check(starts=2, ends=2)


def test_of_racing_jobs_that_differ_one_wins(target, witness):
    jobs = [{"run": witness.held(label=label)} for label in "abc"]
    assert race(target, jobs) == [(0, "Conflict")] * 2 + [(1, "started")]
    witness.release()
    target.wait()
    witness.check(starts=1, ends=1)


def test_racing_jobs_that_queue_run_one_at_a_time(target, witness):
    results = race(target, [{"run": witness.held(label=label), "if_active": "queue"} for label in "abc"])
    assert results == [(1, "started"), (2, "started"), (3, "started")]
    eventually(lambda: target.record(3)["message"] == "queued behind run 2")
    witness.release()
    target.wait(3)
    witness.check(starts=3, ends=3)


def test_a_late_duplicate_of_a_supervisor_exits(target, witness):
    target.submit(run=witness.held())
    witness.await_starts()
    duplicate = target.backend().submit(target.stored())["native_id"]
    eventually(lambda: not is_running(duplicate))
    assert target.record()["state"] == "running"
    witness.release()
    target.wait()
    witness.check(starts=1, ends=1)


def test_the_deadline_frees_the_name_of_a_half_launched_gang(target, witness):
    target.variables["jobyard_timeouts"]["arrive"] = "1s"
    job = {"nodes": 3, "setup": witness.job(rank="setup$NODE_RANK"), "run": witness.job()}
    target.lead(**job)
    record = target.wait()
    assert (record["reason"], record["message"]) == ("lost", "n2, n3 did not join within 1s")
    witness.check(starts=0)
    del target.variables["jobyard_timeouts"]["arrive"]
    assert target.run(**job)["state"] == "succeeded"
    witness.check(starts=6, ends=6)


def test_cancelling_a_half_launched_gang_ends_its_members(target, witness):
    target.join(target.lead(nodes=3, run=witness.job()), "n2")
    eventually(lambda: target.record()["message"] == "waiting for n3 to join")
    target.cancel()
    assert [target.wait(host=host)["state"] for host in ("n1", "n2")] == ["cancelled", "cancelled"]
    witness.check(starts=0)


PYTHON_THAT_NEVER_JOINS = """#!/usr/bin/python3
import os, re, subprocess, sys
python = subprocess.Popen([sys.executable, *sys.argv[1:]], stdin=subprocess.PIPE)
while (data := os.read(0, 1 << 20)) and not re.search(b'"operation": ?"join"', data):
    python.stdin.write(data)
    python.stdin.flush()
with open("{marks}/stuck", "a") as mark:
    print(file=mark)
sys.stdin.buffer.read()
"""


def test_a_repeat_completes_the_gang_of_a_controller_that_died(user, witness, ssh, tmp_path):
    python = tmp_path / "python"
    python.write_text(PYTHON_THAT_NEVER_JOINS.format(marks=user.marks))
    python.chmod(0o755)
    stuck = tmp_path / "stuck.yml"
    stuck.write_text(json.dumps({"all": {"hosts": {"node03": {"ansible_python_interpreter": str(python)}}}}))
    ssh.groups(user.inventories[1], trio=["node01", "node02", "node03"])
    file = user.job(target="trio", nodes=3, run=witness.job())

    user.inventories.append(stuck)
    controller = user.start("jobyard", "run", file)
    eventually(lambda: user.marked("stuck") and list(ssh.home("node02").glob(f".jobyard/jobs/*/{user.name}/1/rec*")))
    user.kill(controller)
    user.inventories.pop()
    user.finish()
    witness.check(starts=0)

    record = user.record("run", file)
    assert (record["run_number"], record["changed"], record["state"]) == (1, False, "succeeded")
    witness.check(starts=3, ends=3)
