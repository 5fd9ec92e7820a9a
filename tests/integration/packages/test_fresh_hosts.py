"""Hosts behind sshd that have only Python, and submits that race there."""

import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import Unreachable
from ansible_collections.jobyard.core.plugins.module_utils._job.messages import PREPARE
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from ansible_collections.jobyard.core.plugins.module_utils._store import files
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.host import Host
from support.access import run_beside
from support.packages import SUM, Site, builds_in, lock_numpy, point_at
from support.waiting import eventually


@pytest.fixture
def fresh(user, index, tmp_path):
    """Each host has an empty store."""
    point_at(user, index, tmp_path / "stores/{{ inventory_hostname }}")
    return user


def test_numpy_runs_on_two_hosts_and_so_does_a_lock_and_a_retry(fresh, index, tmp_path):
    result = fresh.jobyard("run", fresh.job(target="pair", nodes=2, packages=["numpy"], run=SUM))
    assert result.stdout.count("sum 10") == 2
    assert all(f"{host}: Copying uv" in result.stderr for host in ("node01", "node02"))
    assert run_beside(fresh, "sh", "-c", SUM, options=["--node", 1]).stdout == b"sum 10\n"

    lock_numpy(fresh.folder, index)
    job = fresh.job(target="node01", packages="pyproject.toml", run=f'{SUM}; test -e "$MARKS/finish"')
    assert "sends uv" not in fresh.jobyard("run", job, exits=1).stderr
    fresh.finish()
    assert list(fresh.record("retry", job)["environment"]["packages"]["versions"]) == ["numpy"]
    assert len(builds_in(tmp_path / "stores/node01")) == 2


def test_a_build_outlives_its_submit(fresh, index, tmp_path):
    index.is_open.clear()
    job = fresh.job(target="node01", packages=["beta"], run="beta")
    first = fresh.start("jobyard", "run", job)
    eventually(lambda: any("/files/" in path for path in index.requests))
    fresh.kill(first)
    (begun,) = builds_in(tmp_path / "stores/node01")
    second = fresh.start("jobyard", "run", job)
    next(line for line in second.stderr if "Waiting for the build that another submit has begun" in line)
    index.is_open.set()
    assert (second.communicate()[0], builds_in(tmp_path / "stores/node01")) == ("beta 1.0\n", [begun])


def test_a_builders_death_is_told_again_if_the_first_answer_was_lost(site, index, monkeypatch):
    ask = Host.ask

    def ask_twice_after_a_kill(host, operation, request, *arguments, **options):
        if operation is PREPARE and "inputs" not in request:
            claim = files.read(site.target.home() / "environments/builders" / request["id"] / "claim.json")
            builder = claim["process"]
            processes.send([builder["pid"], *processes.descendants([builder["pid"]])], signal.SIGKILL)
            eventually(lambda: not processes.is_alive(builder))
            with pytest.raises(Unreachable):
                ask(host, operation, request, *arguments, **options)
            monkeypatch.setattr(Host, "ask", ask)
            index.is_open.set()
        return ask(host, operation, request, *arguments, **options)

    index.is_open.clear()
    monkeypatch.setattr(Host, "ask", ask_twice_after_a_kill)
    with pytest.raises(Unreachable, match="the build of the job's environment was killed"):
        site.run(packages=["beta"])
    assert site.output(packages=["beta"], run="beta") == "beta 1.0\n"


def test_twenty_racing_submits_of_which_some_are_killed_leave_one_whole_environment(site, index):
    """The builder is killed five times in the middle of a download. Every other time, its installer runs on."""
    home, killed = site.target.home(), []
    site.run(target="n2", packages=["alpha"])  # A fork must not come while another thread imports.
    index.is_open.clear()

    def submit(number):
        time.sleep(random.Random(number).random())
        try:
            return Site(site.target).output(name=f"job{number}", packages=["alpha"], run="alpha; beta")
        except Unreachable as error:
            return str(error)

    def builder_at_work():
        claims = filter(None, map(files.read, home.glob("environments/packages/*/claim-*.json")))
        pids = [claim["process"]["pid"] for claim in claims if processes.is_alive(claim["process"])]
        installers = {pid: processes.descendants([pid]) for pid in pids if pid not in killed}
        is_installing = lambda own: any(b"install" in processes.read_proc(pid, "cmdline") for pid in own)  # noqa: E731
        return next(([pid, *own] for pid, own in installers.items() if is_installing(own)), None)

    with ThreadPoolExecutor(20) as pool:
        outputs = pool.map(submit, range(20))
        try:
            for number in range(5):
                pids = eventually(builder_at_work)
                processes.send(pids if number % 2 else pids[:1], signal.SIGKILL)
                killed.append(pids[0])
        finally:
            index.is_open.set()
        outputs = list(outputs)
    assert outputs.count("alpha 1.0\nbeta 1.0\n") == 15
    assert sum("the build of the job's environment was killed" in output for output in outputs) == 5
    assert len(list(home.glob("environments/packages/*/ready.json"))) == 1
    assert len([build for build in site.builds() if (build / "resolution.json").exists()]) == 1
