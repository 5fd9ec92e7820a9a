import signal

import pexpect
import pytest
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from support.cluster import started
from support.user import HOLD, User, command_lines, variables_of

PLAIN = {"NO_COLOR": "1"}


@pytest.fixture
def cluster(tmp_path):
    with started("ssh", tmp_path / "ssh", HOSTS="2") as cluster:
        yield cluster


@pytest.fixture
def user(tmp_path, cluster):
    user = User(tmp_path, cluster.inventory)
    yield user
    user.close_connections()


def runtime_on(cluster, host):
    """The processes that serve a host's pipes, and those of its jobs."""
    sshd = [int(pid) for pid, line in command_lines().items() if bytes(cluster.path / "etc/sshd-1.conf") in line]
    return [pid for pid in processes.descendants(sshd) if b"HOME=" + bytes(cluster.home(host)) in variables_of(pid)]


def test_the_table_follows_every_host_and_outlasts_one_that_freezes(user, cluster):
    jobs = [{"name": "near", "target": "node01", "run": HOLD}, {"name": "far", "target": "node02", "run": "sleep 600"}]
    user.jobyard("run", "-d", user.jobs(*jobs))
    watch = user.on_terminal("list", "--watch", "-t", "ssh", **PLAIN)
    watch.expect(r"far +node02 +1 +running[^\n]*\nnear +node01 +1 +running")

    frozen = runtime_on(cluster, "node02")
    processes.send(frozen, signal.SIGSTOP)
    try:
        user.finish()
        watch.expect(r"near +node01 +1 +succeeded")
        watch.expect(r"Warning: [^\n]*node02")
        watch.expect(r"far +node02 +1 +unknown [^\n]*it was running when node02 last answered")
    finally:
        processes.send(frozen, signal.SIGCONT)
    watch.expect(r"far +node02 +1 +running")

    watch.sendintr()
    watch.expect(pexpect.EOF)
    watch.close()
    assert watch.exitstatus == 130 and "Traceback" not in watch.before
    assert "\x1b[?25h" in watch.before  # The cursor is back.


@pytest.mark.slow
def test_a_watch_begins_without_its_host_and_prints_only_changes_to_a_pipe(user, cluster):
    cluster.daemon("stop", "sshd-1")
    watch = user.start("jobyard", "list", "--watch", "-t", "node01")
    try:
        assert "node01" in watch.stdout.readline()
        cluster.daemon("start", "sshd-1")
        assert "There are no jobs.\n" in iter(watch.stdout.readline, "")
        user.jobyard("run", user.job(run="true", target="node01"))
        lines = iter(watch.stdout.readline, "")
        assert watch.stdout.readline().strip() == ""
        assert watch.stdout.readline().startswith("NAME")
        assert any("succeeded" in line for line in lines)
    finally:
        user.kill(watch)


def test_a_watch_has_no_json(local_user):
    assert "--watch" in local_user.json("list", "--watch", exits=2)["error"]
