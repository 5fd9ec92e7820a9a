import errno
import json
import os
import shlex
import shutil
import sys

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.paddlecloud import doctor
from ansible_collections.jobyard.core.plugins.module_utils._doctor import canary, machine
from ansible_collections.jobyard.core.plugins.module_utils._machine import logind, processes
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.site import credentials_of, fit_to_target
from jobyard import InvalidJob, runner
from support.doctor import diagnosis, program, traces, trial_job, verdicts
from support.paddlecloud import KEYS
from support.user import User, command_lines
from support.waiting import eventually

pytest_plugins = ["support.paddlecloud", "support.target"]
NOTE_LOGIN = 'echo "$SSH_CONNECTION" >> "$MARKS/$TEST_HOST"'
AS_OLD_PYTHON = "import sys; sys.version_info, sys.version = (2, 7, 18), '2.7.18'; exec(sys.argv[1])"
# A shell that ends what a command has left behind, as logind does at logout.
TIDY_SHELL = """
LOGIN=$0-$$ /bin/sh "$@"; code=$?
for each in $(grep -lszxF "LOGIN=$0-$$" /proc/[0-9]*/environ); do kill -9 "${each//[^0-9]}"; done
exit $code
"""


def canaries(user):
    mark = f"MARKS={user.marks}".encode()
    found = [pid for pid, line in command_lines().items() if b"# jobyard doctor" in line]
    return [pid for pid in found if mark in processes.read_proc(pid, "environ").split(b"\0")]


def with_hosts(user, **hosts):
    """Make a group `ward` of these hosts, whose shells mark all that they start."""
    shell = program(user.folder / "shell", f'export MARKS={user.marks}\n{NOTE_LOGIN}\nexec /bin/sh "$@"')
    inventory = {"ward": {"hosts": hosts, "vars": {"ansible_shell_executable": shell}}}
    (user.folder / "ward.json").write_text(json.dumps(inventory))
    user.inventories.append("ward.json")


def shell_with_only(folder):
    """A shell whose PATH has only this folder's programs."""
    return program(folder / "shell", f'PATH={folder} exec /bin/sh "$@"')


def fake_logind(folder, user="ann", kills="true", only="0", excluded="0"):
    manager = f"b {kills}\nas {only}\nas {excluded}"
    program(folder / "busctl", f"""[[ $3 == */session/self ]] && echo 's "{user}"' || echo '{manager}'""")


def test_sound_hosts_pass_every_check_and_keep_nothing(user, tmp_path):
    with_hosts(user, node01={}, node02={})
    (tmp_path / "disk").mkdir()
    places = {"jobyard_home": f"{tmp_path}/disk/new/store", "jobyard_data": f"{tmp_path}/disk"}
    found = diagnosis(user, "-t", "ward", exits=0, jobyard_python=sys.executable, **places)
    checks = ["inventory", "connection", "python", "system", "login", "home", "data", "logout", "peers"]
    assert list(found) == [(host, check) for host in ("node01", "node02") for check in checks]
    assert {each["status"] for each in found.values()} == {"ok"}
    assert found["node02", "peers"]["message"] == "reached at 127.0.0.3 by node01"
    assert not list((tmp_path / "disk").iterdir()) and not canaries(user)
    assert len(set(user.marked("node01"))) == len(user.marked("node01")) == 2  # The pipe's login, and the trial's.


def test_each_host_is_told_its_own_fault_and_the_mend(user, tmp_path):
    old = program(tmp_path / "old/python", f'exec {sys.executable} -c {shlex.quote(AS_OLD_PYTHON)} "$2"')
    # No name of a Python leads to one, though Ansible tries /usr/bin/python3 whatever PATH is.
    bare = program(tmp_path / "bare", 'set -- "${@//python3/absent}"; exec /bin/sh "${@//python;/absent;}"')
    fake_logind(tmp_path / "strict")
    with_hosts(
        user,
        node01={"ansible_user": "nobody"},
        node02={"ansible_python_interpreter": old},
        node03={"ansible_python_interpreter": "auto_silent", "ansible_shell_executable": bare},
        node04={"jobyard_home": "/dev/null/store", "jobyard_python": "/no/python", "jobyard_adress": "x"},
        node05={"jobyard_address": "127.255.255.255"},  # Loopback's broadcast address takes no connection.
        node06={"ansible_shell_executable": program(tmp_path / "tidy", TIDY_SHELL)},
        node07={"ansible_shell_executable": shell_with_only(tmp_path / "strict")},
        node08={"jobyard_backend": "slrum"},
    )
    found = diagnosis(user, "-t", "ward", exits=4)
    expected = {
        ("node01", "connection"): ("failed", "Permission denied", "ansible_user"),
        ("node02", "python"): ("failed", "is Python 2.7.18", "ansible_python_interpreter to /"),
        ("node03", "python"): ("failed", "no Python is on PATH", "Install Python"),
        ("node04", "inventory"): ("warning", "jobyard_adress", "jobyard_address"),
        ("node04", "python"): ("failed", "/no/python", "jobyard_python"),
        ("node04", "home"): ("failed", "/dev/null/store cannot be written", "jobyard_home"),
        ("node05", "peers"): ("failed", "node04, node06, node07 cannot reach it at 127.255", "jobyard_address"),
        ("node06", "logout"): ("failed", "ended with the login", "administrator"),
        ("node07", "system"): ("failed", "no bash", "Install bash"),
        ("node07", "logout"): ("failed", "systemd-logind", "add ann to KillExcludeUsers"),
        ("node08", "inventory"): ("failed", 'Did you mean "slurm"?', "inventory"),
    }
    assert {key for key, each in found.items() if each["status"] != "ok"} == set(expected)
    for key, (status, message, mend) in expected.items():
        assert found[key]["status"] == status and message in found[key]["message"], found[key]
        assert mend in (found[key]["mend"] or ""), found[key]
    assert not canaries(user)


def test_the_table_shows_a_mend_and_says_which_hosts_were_left_out(local_user):
    (local_user.folder / "hosts.yml").write_text("all: {hosts: {plain: {}}}")
    shown = local_user.jobyard("doctor", "-i", "hosts.yml", "-e", "jobyard_home=/dev/null/x", exits=1)
    rows = [line.split(None, 2) for line in map(str.strip, shown.stdout.splitlines())]
    at = rows.index(["failed", "home", "/dev/null/x cannot be written: Not a directory"])
    assert rows[0] == ["localhost"] and rows[at + 1][:2] == ["Set", "jobyard_home"]
    assert shown.stderr.startswith("4 ok, 1 skipped, 1 failed.\nLeft out 1 host ")
    assert "not a host or group" in local_user.json("doctor", "-t", "nowhere", exits=2)["error"]


def test_each_sound_host_runs_a_job_and_keeps_no_trace_of_it(user, tmp_path):
    with_hosts(user, node01={}, node02={}, node03={"jobyard_python": "/no/python"})
    settings = {"jobyard_home": str(tmp_path / "store"), "jobyard_setup": f"echo $TEST_HOST >> {user.marks}/set-up"}
    found = diagnosis(user, "-t", "ward", "--job", exits=1, **settings)
    assert [found[host, "job"]["message"] for host in ("node01", "node02")] == [
        "a job ran on node01",
        "a job ran on node02",
    ]
    assert found["node03", "job"]["status"] == "skipped"
    assert sorted(user.marked("set-up")) == ["node01", "node02"] and not traces(tmp_path / "store")


def test_a_job_that_the_sites_setup_fails_shows_its_last_line(target):
    finding = trial_job(target, jobyard_setup="echo no licence; false")
    assert finding["status"] == "failed" and finding["message"].endswith("no licence")
    assert "jobyard_setup" in finding["mend"] and not traces(target.home())


def test_python_gets_the_findings_and_a_job_only_on_request(tmp_path):
    variables = {"jobyard_home": str(tmp_path / "store")}
    assert "job" not in verdicts(runner.doctor(extra_vars=variables)) and not (tmp_path / "store").exists()
    assert verdicts(runner.doctor(job=True, timeout=200, extra_vars=variables))["job"] == "ok"
    with pytest.raises(InvalidJob, match="is not a duration"):
        runner.doctor(job=True, timeout="soon")
    with pytest.raises(InvalidJob, match="job=True"):
        runner.doctor(timeout=5)


def test_a_session_examines_again_and_leaves_a_store_as_it_was(tmp_path):
    store = tmp_path / "store"
    (store / "jobs").mkdir(parents=True)
    with runner.connect(extra_vars={"jobyard_home": str(store)}) as session:
        assert verdicts(session.doctor())["home"] == "ok"
        assert list(store.iterdir()) == [store / "jobs"]
        shutil.rmtree(store)
        store.touch()
        assert verdicts(session.doctor())["home"] == "failed"


def test_a_file_system_without_links_fails_and_a_full_or_noexec_one_warns(tmp_path, monkeypatch):
    def home(backend="host"):
        return machine.folders({"backend": backend, "home": str(tmp_path)}, "here")[0]

    def volume(free_mebibytes, flags=0):
        figures = os.statvfs_result((1 << 20, 1 << 20, 9999, 0, free_mebibytes, 0, 0, 0, flags, 255))
        monkeypatch.setattr(os, "statvfs", lambda path: figures)

    def refuse(source, link):
        raise OSError(errno.EPERM, "Operation not permitted")

    volume(2048, os.ST_NOEXEC)
    assert home()["message"].endswith("has 2 GiB free") and "noexec" in home("slurm")["message"]
    volume(70)
    assert home()["status"] == "warning" and "only 70 MiB" in home()["message"]
    monkeypatch.setattr(os, "link", refuse)
    assert home()["status"] == "failed" and "hard links" in home()["message"]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("rules", "doomed"),
    [
        ({}, "ann"),
        ({"kills": "false"}, None),
        ({"excluded": '2 "bo" "ann"'}, None),
        ({"only": '1 "bo"'}, None),
        ({"kills": "false", "only": '1 "ann"'}, "ann"),
        ({"user": "root"}, None),
        ({"user": "root", "excluded": '1 "bo"'}, "root"),
    ],
)
def test_loginds_rules_are_read_as_it_applies_them(tmp_path, monkeypatch, rules, doomed):
    fake_logind(tmp_path, **rules)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert logind.outlive_login() == doomed


def test_a_canary_is_told_from_a_stranger_and_ends_by_itself():
    own, forgotten = canary.start(300, "127.0.0.1"), canary.start(1)
    troubles = canary.troubles_reaching({"own": own, "other": {**own, "word": "0" * 16}})
    assert canary.stop(own) is True and troubles == {"other": "something else answers there"}
    assert canary.troubles_reaching({"own": own}) == {"own": "Connection refused"}
    eventually(lambda: not processes.is_alive(forgotten["process"]))
    assert canary.stop(forgotten) is False


def test_paddleclouds_client_must_exist_and_be_let_in(cloud, tmp_path):
    def examined(**settings):
        cloud.defaults |= settings
        site, secrets = cloud.site(), credentials_of({}, "paddlecloud", "n1", cloud.variables.get)
        return doctor.PaddleCloudChecks().examine(site, fit_to_target({"name": "trial"}, site), secrets)

    user = User(tmp_path / "laptop")
    found = diagnosis(user, exits=0, jobyard_backend="paddlecloud", jobyard_paddlecloud=cloud.defaults | KEYS)
    assert found["localhost", "paddlecloud"]["status"] == "ok"
    (refused,) = examined(ak=KEYS["ak"], sk="NOT-THE-KEY")
    assert refused["status"] == "failed" and "authentication failed" in refused["message"]
    assert "NOT-THE-KEY" not in refused["message"]
    assert verdicts(examined(client="/no/client")) == {"paddlecloud": "failed"}
    assert len(cloud.service.calls("list")) == 2 and not cloud.service.jobs()
