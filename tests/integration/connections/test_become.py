"""Jobs of another user, and connections that are not ssh. A secret lies in no file but its run's own."""

import os
import signal
from pathlib import Path

import pytest
from support.user import HOLD, MARK
from support.waiting import eventually

SECRET = "made-up-7f3a91"
WAYS = {
    "sudo": {"ansible_become_user": "free"},
    "sudo with pipelining": {"ansible_become_user": "free", "ansible_pipelining": True},
    "sudo with a password": {"ansible_become_user": "service", "ansible_become_password": "ann-password"},
    "sudo on a terminal": {"ansible_become_user": "console", "ansible_become_password": "ann-password"},
    "su": {"ansible_become_user": "service", "ansible_become_method": "su", "ansible_user": "root"},
    "su with a password": {
        "ansible_become_user": "service",
        "ansible_become_method": "su",
        "ansible_become_password": "service-password",
    },
}
QUICK_WAYS = ("sudo", "sudo on a terminal", "su with a password")
# A terminal would take some of these bytes for commands, and ssh the line that begins with a tilde.
AWKWARD = b"\n~.\r\n" + bytes(range(256)) * 100 + os.urandom(600_000)


def run_round_trip(user, target="open"):
    """Ship a file, have the job copy it, and fetch the copy. Returns the job's user."""
    (user.folder / "in.bin").write_bytes(AWKWARD)
    run = 'id -un; cp in.bin "$JOB_DIR/out.bin"'
    name = user.jobyard("run", user.job(target=target, workdir=".", outputs=["out.bin"], run=run)).stdout
    user.jobyard("fetch", user.name, "-t", target, "-o", user.home)
    assert (user.home / user.name / "out.bin").read_bytes() == AWKWARD
    return name.strip()


@pytest.mark.parametrize(
    "way", [pytest.param(way, marks=() if way in QUICK_WAYS else pytest.mark.slow) for way in WAYS]
)
def test_the_job_and_the_store_are_the_other_users(site, way):
    site.set(ansible_become=True, **WAYS[way])
    other = WAYS[way]["ansible_become_user"]
    assert run_round_trip(site.user) == other
    assert (site.cluster.home(other) / ".jobyard/jobs").exists()
    assert not (site.cluster.home("ann") / ".jobyard").exists()


def test_become_on_the_controller_takes_a_password(site):
    enter = f"nsenter --mount={site.cluster.path}/run/mounts setpriv --reuid=ann --regid=ann --init-groups"
    site.set(
        ansible_connection="local",
        ansible_become=True,
        ansible_become_exe=f"{enter} sudo",
        **WAYS["sudo with a password"],
    )
    assert run_round_trip(site.user) == "service"


@pytest.mark.parametrize("method", ["sudo", pytest.param("su", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("password", "words"),
    [
        ({}, "asks for a password. Set ansible_become_password."),
        ({"ansible_become_password": "wrong"}, "has refused the password. Check ansible_become_password."),
    ],
)
def test_a_missing_or_wrong_password_is_named_and_not_repeated(site, method, password, words):
    site.set(ansible_become=True, ansible_become_method=method, ansible_become_user="service", **password)
    result = site.user.jobyard("run", site.user.job(target="open", run="true"), exits=4)
    assert f"On open, {method} {words}" in result.stderr
    assert site.log().count("Starting session") == 1


def by_container(site, has_stdin, **variables):
    site.user.environment["ANSIBLE_CONNECTION_PLUGINS"] = str(Path(__file__).with_name("plugins"))
    site.set(
        ansible_connection="container",
        container_cluster=str(site.cluster.path),
        container_has_stdin=has_stdin,
        **variables,
    )


@pytest.mark.parametrize("has_stdin", [True, False])
def test_on_another_connection_each_request_is_a_command(site, has_stdin):
    by_container(site, has_stdin)
    assert run_round_trip(site.user) == "ann"
    refused = site.user.jobyard("shell", "job.yml", exits=2)
    assert "container, which cannot carry a shell or a port" in refused.stderr
    assert site.logins() == 0 and not list(site.cluster.home("ann").glob(".ansible/tmp/*"))


@pytest.mark.parametrize("way", ["sudo on a terminal", "su with a password", "container"])
def test_ctrl_c_leaves_no_secret_behind_and_does_not_cut_the_submit(site, way):
    user = site.user
    if way == "container":
        by_container(site, has_stdin=False)
    else:
        site.set(ansible_become=True, **WAYS[way])
    hook = f'echo here > "$MARKS/in-hook"; {HOLD}'
    run = user.on_terminal(
        "run", user.job(target="open", secrets=["TOKEN"], run=MARK, hooks={"before_submit": hook}), TOKEN=SECRET
    )
    eventually(lambda: user.marked("in-hook"))
    assert {path.name for path in site.files_holding(SECRET)} <= {"secrets.json"}
    run.kill(signal.SIGINT)
    run.read()
    assert run.wait() == 130
    user.finish()
    eventually(lambda: user.marked("ran"))
    eventually(lambda: not site.files_holding(SECRET))
