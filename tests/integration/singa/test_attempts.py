"""Real supervisors and a real ZooKeeper, without Ansible."""

import re
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import Conflict, InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from ansible_collections.jobyard.core.plugins.module_utils._operations import payload
from support.singa import make_exit, training
from support.target import ADDRESSES, ending
from support.waiting import eventually, is_running

HELD = {"env": {"HOLD": "1"}}
AWKWARD = ["two words", "*", "$HOME", "", "it's", "a\nb", "é", "{{ x }}"]


def test_the_command_line(hosts):
    home = hosts.singa["n1"]
    (home / "singa").rename(home / "my driver")
    record = hosts.run(singa={"exec": "./my driver", "args": AWKWARD})
    (process,) = training(hosts.marks)
    *given, conf, _, _ = process["argv"]
    job_id = str(record["singa"]["job_id"])
    assert given == ["./my driver", *AWKWARD, "-singa_conf", f"{home}/conf/singa.conf", "-singa_job", job_id, "-conf"]
    assert process["argv"][-2:] == ["-host", "127.0.0.2"]
    assert Path(conf).is_absolute() and process["conf"] == (hosts.folder / "job.conf").read_text()
    assert (process["cwd"], record["state"]) == (str(home), "succeeded")


def test_without_a_conf_or_host_one_process_gets_neither_flag(hosts):
    hosts.singa_defaults["pass_host"] = False
    assert hosts.run(singa={"conf": None})["state"] == "succeeded"
    (process,) = training(hosts.marks)
    assert process["argv"][1::2] == ["-singa_conf", "-singa_job"]


def test_a_program_may_come_from_the_path_that_setup_leaves(hosts):
    setup = 'mkdir bin; mv singa bin/driver; export PATH="$PWD/bin:$PATH"'
    assert hosts.run(singa={"exec": "driver"}, setup=setup)["state"] == "succeeded"


def test_a_further_attempt_has_a_new_id_and_resumes(hosts):
    hosts.submit(2, retry={"error": 1}, **HELD)
    make_exit(hosts.marks, training(hosts.marks, 2)[0], 9)
    seen = training(hosts.marks, 4)
    hosts.mark("finish")
    assert hosts.wait()["state"] == "succeeded"
    assert ["-resume" in process["argv"] for process in seen] == [False, False, True, True]
    assert hosts.log(attempt=2).count("starts at step 100") == 2
    assert "Warning" not in hosts.log(attempt=2)
    ids = {process["argv"][process["argv"].index("-singa_job") + 1] for process in seen}
    assert {folder.name.split("-")[1] for folder in (hosts.singa["n1"] / "log/job-info").iterdir()} == ids
    assert len(ids) == 2


def test_conf_profile_is_sourced_between_the_sites_setup_and_the_jobs_whatever_fails_in_it(hosts):
    hosts.variables["jobyard_setup"] = "export SEEN=site; cd /"
    for host in ("n1", "n2"):
        (hosts.singa[host] / "conf/profile").write_text(f'false\nexport SEEN="$SEEN {host}"\nfalse\n')
    assert hosts.run(processes=3, setup='SEEN="$SEEN job"')["state"] == "succeeded"
    assert sorted(process["SEEN"] for process in training(hosts.marks)) == ["site job", "site n1 job", "site n2 job"]


def test_a_repeat_or_a_check_leaves_the_cursor(hosts):
    assert hosts.submit(**HELD)["hosts"] == ["n1"]
    assert hosts.submit(**HELD)["changed"] is False
    hosts.mark("finish")
    hosts.wait()
    assert hosts.submit(**HELD)["changed"] is False
    request = hosts.submit(4, check=True)["request"]
    assert (request["hosts"], request["command"][0]) == (["n2", "n3", "n1", "n2"], "./singa")
    record = hosts.run(again=True, **HELD)
    assert (record["state"], record["hosts"], record["log_host"], record["nodes"]) == ("succeeded", ["n2"], "n1", 1)


def test_runs_of_one_name_on_different_hosts_never_overlap(hosts):
    hosts.submit(**HELD)
    (first,) = training(hosts.marks, 1)
    with pytest.raises(Conflict):
        hosts.submit(singa={"args": ["b"]}, **HELD)

    assert hosts.submit(singa={"args": ["b"]}, if_active="queue", **HELD)["hosts"] == ["n2"]
    eventually(lambda: hosts.record()["message"] == "queued behind run 1")
    assert training(hosts.marks) == [first]
    make_exit(hosts.marks, first, 1)
    second = training(hosts.marks, 2)[1]

    assert hosts.submit(singa={"args": ["c"]}, if_active="replace", **HELD)["hosts"] == ["n3"]
    assert not is_running(second["pid"])
    hosts.mark("finish")
    assert hosts.wait()["state"] == "succeeded"


def test_racing_submits_of_one_name_start_one_run(hosts):
    with ThreadPoolExecutor(4) as threads:
        records = list(threads.map(lambda _: hosts.submit(singa={"conf": None}, **HELD), range(4)))
    assert sorted((record["run_number"], record["changed"]) for record in records) == [(1, False)] * 3 + [(1, True)]
    hosts.mark("finish")
    assert hosts.wait()["state"] == "succeeded"
    assert len(training(hosts.marks)) == 1


def test_when_a_leader_without_processes_is_killed_they_stop_before_the_next_run_starts(hosts):
    hosts.variables["jobyard_timeouts"] = {"stop": "4s"}
    hosts.run()
    hosts.submit(2, **HELD)
    pids = [process["pid"] for process in training(hosts.marks, 3)[1:]]
    processes.send(hosts.supervisor("n1", 2), signal.SIGKILL)
    assert ending(hosts.wait()) == ("failed", "lost", None)
    assert hosts.submit(**HELD)["hosts"] == ["n1"]
    training(hosts.marks, 4)
    assert not any(map(is_running, pids))
    assert hosts.wait(host="n2")["message"] == "the leader on n1 has gone"


def test_a_submit_that_must_send_its_snapshot_first_moves_no_cursor(hosts, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(payload.SnapshotNeeded):
        patch.setattr(payload, "install_snapshot", partial(_without_archive, payload.install_snapshot))
        hosts.submit(workdir=".")
    assert hosts.submit(check=True)["hosts"] == ["n1"]


def _without_archive(install, store, digest, archive):
    install(store, digest, None)


def test_a_host_file_weights_its_hosts(hosts):
    (hosts.folder / "hostfile").write_text("n3\nn3\nn2\n")
    record = hosts.run(processes=4, singa={"hostfile": "hostfile"})
    lines = Path(record["singa"]["job_info"], "job.hosts").read_text().splitlines()
    assert lines == [ADDRESSES[host] for host in ("n3", "n3", "n2", "n3")]
    assert [process["host"] for process in record["singa"]["processes"]] == ["n2", "n3", "n3", "n3"]


def test_a_job_runs_although_its_job_info_cannot_be_written(hosts):
    (hosts.singa["n1"] / "log").touch()
    record = hosts.run()
    assert (record["state"], record["singa"]["job_info"]) == ("succeeded", None)
    assert "has no job-info folder on n1" in hosts.log()


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda home: (home / "singa").unlink(), "the program {home}/singa does not exist"),
        (lambda home: (home / "singa").chmod(0o644), "{home}/singa is not executable"),
        (lambda home: (home / "conf/singa.conf").unlink(), "{home}/conf/singa.conf does not exist"),
        (lambda home: (home / "runs").touch(), "the conf's workspace, {home}/runs/a, cannot be made"),
    ],
)
def test_no_process_starts_if_one_host_is_not_ready(hosts, spoil, problem):
    spoil(hosts.singa["n2"])
    record = hosts.run(processes=2)
    assert record["message"].startswith("on n2, " + problem.format(home=hosts.singa["n2"]))
    assert (record["state"], record["failed_host"], record["started_at"]) == ("failed", "n2", None)


def test_a_home_that_is_missing_is_refused_and_moves_no_cursor(hosts):
    with pytest.raises(InvalidJob, match=r"singa\.home: /no/singa is not a folder on n1"):
        hosts.submit(singa={"home": "/no/singa"})
    assert hosts.submit(check=True)["hosts"] == ["n1"]


@pytest.fixture
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unused.getsockname()[1]}"


def test_zookeeper_is_down(hosts, closed_port):
    (hosts.singa["n1"] / "conf/singa.conf").write_text(f'zookeeper_host: "{closed_port}"')
    assert (
        f"ZooKeeper does not answer at {closed_port} (Connection refused). Start it"
        in hosts.run(processes=2)["message"]
    )


def test_one_process_of_the_default_build_needs_no_zookeeper(hosts, closed_port):
    (hosts.singa["n1"] / "conf/singa.conf").write_text(f'zookeeper_host: "{closed_port}"\nlog_dir: "log"')
    assert hosts.run(env={"DEFAULT_BUILD": "1"})["state"] == "succeeded"


def test_one_process_that_needs_zookeeper_says_itself_that_it_is_down(hosts, closed_port):
    (hosts.singa["n1"] / "conf/singa.conf").write_text(f'zookeeper_host: "{closed_port}"\nlog_dir: "log"')
    assert hosts.run()["state"] == "failed"
    assert "Cannot connect to zookeeper" in hosts.log()


def test_one_zookeeper_of_a_list_is_enough(hosts, closed_port, zookeeper):
    (hosts.singa["n1"] / "conf/singa.conf").write_text(
        f'zookeeper_host: "{closed_port},{zookeeper}/root"\nlog_dir: "log"\n'
    )
    record = hosts.run(processes=2, singa={"exec": "true"})
    assert record["state"] == "succeeded"
    assert re.fullmatch(rf"{hosts.singa['n1']}/log/job-info/job-\d+-\d{{8}}-\d{{6}}", record["singa"]["job_info"])


def test_another_program_has_zookeepers_port(hosts):
    def greet():
        with server.accept()[0] as connection:
            connection.recv(4)
            connection.sendall(b"HTTP/1.1 400 Bad Request\r\n")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=greet, daemon=True).start()
        (hosts.singa["n1"] / "conf/singa.conf").write_text(f'zookeeper_host: "127.0.0.1:{server.getsockname()[1]}"')
        assert "another program has the port" in hosts.run(processes=2)["message"]
