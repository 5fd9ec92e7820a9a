"""Files of several jobs, as a user meets them."""

import json
import os
import socket
import sys

import pytest
from jobyard import runner
from support.pipelines import NOTE
from support.user import HOLD
from support.waiting import eventually

pytestmark = pytest.mark.timeout(900)


def summary(records):
    return {each["name"]: (each["state"], each["reason"], each["run_number"]) for each in records}


@pytest.mark.slow
def test_a_pipeline_across_targets_is_detached_fails_is_retried_and_removed(user):
    prep, gang, last = (f"{user.name}.{step}" for step in ("prep", "gang", "last"))
    file = user.jobs(
        {"name": last, "after": [gang], "run": f"{NOTE}; echo end | tee out", "outputs": ["out"]},
        {"name": prep, "target": "node01", "run": f'{HOLD}; {NOTE}; [ -e "$MARKS/mended" ]'},
        {"name": gang, "target": "pair", "after": [prep], "nodes": 2, "run": f"{NOTE}; echo rank $RANK"},
    )
    detached = user.jobyard("run", "-d", file, "--json")
    assert summary(json.loads(detached.stdout)) == {prep: ("pending", None, 1), gang: ("pending", None, 1)}
    assert f"Not submitted yet: {last}. Across targets, after advances only while run is attached" in detached.stderr
    assert f"jobyard logs -f {file}" in detached.stderr
    user.finish()
    assert f"Not submitted: {last}" in user.jobyard("wait", file, exits=2).stderr

    assert summary(user.json("run", file, exits=1)) == {
        last: ("failed", "dependency", 1),
        prep: ("failed", "error", 2),
        gang: ("failed", "dependency", 2),
    }
    (user.marks / "mended").touch()
    retried = user.jobyard("retry", file)
    assert sorted(retried.stdout.splitlines()) == [f"[{gang}] [0] rank 0", f"[{gang}] [1] rank 1", f"[{last}] end"]
    assert user.marked("ran") == ["prep", "prep", "prep", "gang", "gang", "last"]
    logs = [(each["name"], sorted(each["log"].splitlines())) for each in user.json("logs", file)]
    assert logs == [(last, ["end"]), (prep, []), (gang, ["[0] rank 0", "[1] rank 1"])]
    user.jobyard("fetch", file)
    assert (user.folder / last / "out").read_text() == "end\n"
    assert len(user.json("remove", file)) == 3


def test_a_playbook_repeats_only_a_changed_step_and_its_successors(local_user):
    user = local_user

    def write(version):
        middle = {"name": "b", "after": ["a"], "run": NOTE, "env": {"V": version}}
        user.jobs({"name": "a", "run": NOTE}, middle, {"name": "c", "after": ["b"], "run": NOTE})

    role = {"ansible.builtin.import_role": {"name": "jobyard.core.job"}, "vars": {"job_file": "jobs.yml"}}
    show = {
        "ansible.builtin.debug": {
            "msg": "new={{ job_result.jobs | selectattr('changed') | map(attribute='name') | join }}"
        }
    }
    write("1")
    assert "new=abc" in user.play([{"hosts": "localhost", "gather_facts": False, "tasks": [role, show]}]).stdout
    write("2")
    assert [each["changed"] for each in user.json("run", "jobs.yml", "--check")] == [False, True, True]
    assert "changed=1" in user.call("ansible-playbook", "jobyard.core.run_job", "-e", "job_file=jobs.yml").stdout
    assert user.marked("ran") == ["a", "b", "c", "b", "c"]


def test_what_would_be_refused_later_is_refused_before_anything_starts(local_user):
    user, first = local_user, {"name": "prep", "run": NOTE}
    (user.folder / "hosts").write_text("other ansible_connection=local")
    user.inventories.append(user.folder / "hosts")
    for fields, message in (
        ({"after": ["perp"]}, 'no job "perp" in the file, or on other. Did you mean "prep"?'),
        ({"after": ["prep"], "nodes": 2}, "train: nodes: 2 hosts are needed"),
    ):
        file = user.jobs(first, {"name": "train", "target": "other", "run": NOTE, **fields})
        assert message in user.json("run", file, exits=2)["error"]
    assert not (user.home / ".jobyard").exists()


@pytest.mark.slow
def test_cancelling_the_file_cancels_every_step(local_user):
    user = local_user
    file = user.jobs({"name": "a", "run": f"{NOTE}; {HOLD}"}, {"name": "b", "after": ["a"], "run": NOTE})
    attached = user.start("jobyard", "run", file)
    eventually(lambda: user.marked("ran"), timeout=200)
    assert summary(user.json("cancel", file)) == dict.fromkeys("ab", ("cancelled", None, 1))
    assert [line.split()[0] for line in user.jobyard("status", file).stdout.splitlines()] == ["NAME", "a", "b"]
    attached.communicate()
    assert (attached.returncode, user.marked("ran")) == (5, ["a"])


@pytest.fixture
def closed_url():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{closed.getsockname()[1]}"


def test_run_all_takes_many_jobs_and_falls_back(tmp_path, monkeypatch, closed_url):
    monkeypatch.chdir(tmp_path)
    local = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
    local["jobyard_home"] = str(tmp_path / "home")
    away = {"jobyard_backend": "yarn", "jobyard_yarn": {"resource_managers": [closed_url], "webhdfs": closed_url}}
    hosts = {"box": local, "away": local | away}
    (tmp_path / "inventory.yml").write_text(json.dumps({"all": {"hosts": hosts}}))
    many = [{"name": f"j{number}", "run": f"echo {number}"} for number in range(12)]
    jobs = runner.run_all(many, "inventory.yml", target="box", wait=False)
    assert [(job.name, job.changed) for job in jobs] == [(job["name"], True) for job in many]

    for folder in ("large", "larger"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "data").write_bytes(os.urandom(100_000 * len(folder)))
    chain = [
        {"name": "a", "target": ["away", "box"], "run": "echo 0"},
        {"name": "b", "target": "box", "after": ["a", "j11"], "workdir": "large", "run": "wc -c < data"},
        {"name": "c", "target": "box", "after": ["b"], "workdir": "larger", "run": "wc -c < data"},
    ]
    lines = []
    with pytest.warns(UserWarning, match="a: away took nothing, so the job goes to box"):
        jobs = runner.run_all(chain, "inventory.yml", on_log=lines.append)
    assert [(job.target, job.ok) for job in jobs] == [("box", True)] * 3
    assert lines == ["[a] 0", "[b] 500000", "[c] 600000"]


@pytest.mark.slow
def test_a_step_that_has_not_caught_up_is_no_success(local_user):
    user, local = local_user, {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
    user.inventories.append(user.home / "inventory.yml")
    user.inventories[0].write_text(json.dumps({"all": {"hosts": {"h1": local, "h2": local}}}))

    def pipeline(run, last_target):
        steps = [{"name": name, "target": name, "run": run} for name in ("h1", "h2")]
        return user.jobs(*steps, {"name": "last", "target": last_target, "after": ["h1", "h2"], "run": NOTE})

    user.jobyard("run", pipeline("true", "h2"))
    user.jobyard("run", "-d", pipeline(HOLD, "h2"))
    user.finish()
    assert "Not submitted: last" in user.jobyard("wait", "jobs.yml", exits=2).stderr

    # It moves from h2 to h1 only in the second round, and then has to wait for the slower step on h2.
    records = user.json("run", pipeline("[ $JOB_NAME = h1 ] || sleep 10", ["h1", "h2"]))
    assert [(each["state"], each["after"]) for each in records][2:] == [("succeeded", {"h1": 3, "h2": 3})]
