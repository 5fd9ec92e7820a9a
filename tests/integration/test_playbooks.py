import json
import os
import pwd
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from support.cluster import ROOT
from support.plays import control, expect, host_job, play
from support.user import HOLD, MARK
from support.waiting import eventually


def run_job(user, *arguments, **options):
    return user.call("ansible-playbook", ROOT / "run_job.yml", "-e", "job_file=job.yml", *arguments, **options)


def changes(result):
    return {host: int(count) for host, count in re.findall(r"^(\S+) +: ok=\d+ +changed=(\d+)", result.stdout, re.M)}


def test_run_job_checks_detaches_attaches_and_runs_again(user):
    user.job(target="node08", run=f"{MARK}; {HOLD}; echo finished")
    elsewhere = ("-e", "job_target=pair", "--limit", "node02")
    checked = run_job(user, *elsewhere, "--check", "--diff")
    assert changes(checked) == {"node02": 1}
    assert "+run: " in checked.stdout
    assert ": would start run 1" in checked.stdout
    assert "pending" not in checked.stdout
    assert user.marked("ran") == []

    assert changes(run_job(user, *elsewhere, "-e", "job_wait=false")) == {"node02": 1}
    assert eventually(lambda: user.marked("ran")) == ["node02"]
    user.finish()
    assert changes(run_job(user, *elsewhere)) == {"node02": 0}
    assert "\nfinished\n" in run_job(user, *elsewhere, "-e", "job_again=true").stdout
    assert user.marked("ran") == ["node02", "node02"]


def test_run_job_fails_where_ansible_would_match_no_host_or_has_no_file(user):
    user.job(target="pair", run=MARK)
    assert 'leaves out all of "pair"' in run_job(user, "--limit", "node08", exits=4).stderr
    forgotten = user.call("ansible-playbook", ROOT / "run_job.yml", "--limit", "node01", exits=2)
    assert "-e job_file=job.yml" in forgotten.stdout
    assert user.marked("ran") == []


@pytest.mark.slow
def test_the_modules_take_a_job_through_its_life(user):
    run = f'[ -n "$QUICK" ] || {{ {HOLD}; }}; echo $RANK > "out-$RANK"'
    launch = host_job(user, nodes="all", run=run, outputs=["out-*"], wait=False)
    info = {"jobyard.core.job_info": {"name": user.name}, "register": "info"}
    fetch = {"jobyard.core.job_info": {"name": user.name, "dest": "results"}, "register": "fetched"}
    preview = {"check_mode": True, "diff": True, "register": "preview"}
    tasks = [
        launch | preview,
        info,
        expect("preview is changed", "info.job is none"),
        launch | {"register": "first"},
        control(user, "cancel") | preview,
        launch | {"register": "second"},
        expect("first is changed", "second is not changed", "second.job.run_number == 1"),
        control(user, "cancel") | {"register": "cancelled"},
        expect("cancelled.job.state == 'cancelled'"),
        control(user, "retry", set=["env.QUICK=1"]) | {"register": "retried"},
        expect("retried is changed", "retried.job.state == 'succeeded'", "retried.job.run_number == 2"),
        fetch,
        expect("fetched.changed == (inventory_hostname == 'node01')"),
        fetch,
        control(user, "remove") | preview,
        expect("fetched is not changed", "preview is changed"),
        control(user, "remove") | {"register": "first"},
        control(user, "remove") | {"register": "second"},
        expect("first is changed", "second is not changed"),
    ]
    shown = user.play([play("pair", *tasks)]).stdout
    for line in ("+run: ", f"+{user.name}: cancelled", f"+{user.name}: absent"):
        assert line in shown
    assert sorted(os.listdir(user.folder / "results" / user.name))[-2:] == ["out-0", "out-1"]


def test_loops_delegation_and_the_role_run_each_job_once(user):
    named = 'echo "$JOB_NAME $TEST_HOST" >> "$MARKS/ran"'
    plays = [
        play(
            "pair",
            host_job(user, name=user.name + "-{{ item }}", nodes=2, run=named) | {"loop": ["a", "b"]},
            host_job(user, name=user.name + "-own", run=named) | {"delegate_to": "{{ inventory_hostname }}"},
        ),
        play("localhost", host_job(user, name=user.name + "-sent", run=named) | {"delegate_to": "node03"}),
        play(
            "pair",
            expect("job_result.job.state == 'succeeded'", "job_result.job.target == 'pair'"),
            roles=[{"role": "jobyard.core.job", "job_file": user.job(name=user.name + "-role", nodes=2, run=named)}],
        ),
    ]
    user.play(plays)
    expected = [f"{job} {host}" for job in ("a", "b", "own", "role") for host in ("node01", "node02")]
    assert sorted(line.removeprefix(user.name + "-") for line in user.marked("ran")) == [*expected, "sent node03"]


@pytest.mark.slow
def test_a_job_runs_as_the_user_that_the_play_becomes(user):
    if os.getuid() or not shutil.which("su"):
        pytest.skip("no other user: becoming one takes root and su")
    (user.folder / "src").mkdir()
    (user.folder / "src/weights.bin").write_bytes(weights := os.urandom(5_000_000))
    with tempfile.TemporaryDirectory(dir="/tmp") as home:  # Pytest's own folders are closed to other users.
        shutil.chown(home, "nobody")
        variables = {"jobyard_home": home, "ansible_become_flags": "-s /bin/sh", "ansible_remote_tmp": f"{home}/tmp"}
        tasks = [
            host_job(user, workdir="src", run='echo "I am $(id -un)"; touch weights.bin', outputs=["*.bin"]),
            {"jobyard.core.job_info": {"name": user.name, "dest": "results"}},
        ]
        plays = [play("node01", *tasks, become=True, become_method="su", become_user="nobody")]
        assert "\nI am nobody\n" in user.play(plays, "-e", json.dumps(variables)).stdout
        assert {path.stat().st_uid for path in Path(home).rglob("*")} == {pwd.getpwnam("nobody").pw_uid}
    assert (user.folder / "results" / user.name / "weights.bin").read_bytes() == weights


def test_job_info_returns_the_log(user):
    info = {"jobyard.core.job_info": {"name": user.name, "logs": True}, "register": "info"}
    checks = expect("info.log.splitlines() == ['one', 'two']", "not info.log_truncated")
    user.play([play("node01", host_job(user, run="echo one; echo two"), info, checks)])


@pytest.mark.parametrize("by_playbook", [False, True])
def test_a_template_is_rendered_once(user, by_playbook):
    counted = "{{ lookup('pipe', 'echo >> " + str(user.marks / "rendered") + "; echo node02') }}"
    (user.folder / "job.yml.j2").write_text(f"name: {user.name}\ntarget: {counted}\nrun: echo on $TEST_HOST\n")
    if by_playbook:
        result = user.call("ansible-playbook", ROOT / "run_job.yml", "-e", "job_file=job.yml.j2")
    else:
        result = user.jobyard("run", "job.yml.j2")
    assert "on node02\n" in result.stdout
    assert len(user.marked("rendered")) == 1
