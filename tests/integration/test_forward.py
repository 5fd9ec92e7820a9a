"""`jobyard forward` on plain hosts."""

import os
import socket
import subprocess
import urllib.parse
from pathlib import Path

import pytest
from support import access
from support.user import HOLD
from support.waiting import eventually


def listeners(port):
    rows = [row.split() for name in ("tcp", "tcp6") for row in Path("/proc/net", name).read_text().splitlines()]
    return [row[1] for row in rows if row[3] == "0A" and row[1].endswith(f":{port:04X}")]


def test_requests_reach_the_nodes_loopback_until_the_job_ends(user):
    user.jobyard("run", "-d", user.job(target="pair", nodes=2, run=access.SERVE))
    with access.forwarded(user) as (command, address):
        port = urllib.parse.urlsplit(address).port
        assert listeners(port) == [f"0100007F:{port:04X}"]
        access.try_requests(address)
        eventually(lambda: user.marked("cut-off"))
        user.finish()
        assert command.wait() == 0 and "is no longer running on node01" in command.stderr.read()
    assert user.record("wait", "job.yml")["state"] == "succeeded"
    assert "is not running, so it has no port" in user.jobyard("forward", "job.yml", 6006, exits=2).stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="it needs root, to be another user")
def test_another_user_of_this_machine_is_refused(local_user):
    local_user.jobyard("run", "-d", local_user.job(run=access.SERVE))
    with access.forwarded(local_user) as (command, address):
        ask = f"exec 3<>/dev/tcp/127.0.0.1/{urllib.parse.urlsplit(address).port}; printf 'GET /hi\r\n\r\n' >&3; cat <&3"
        answers = [
            subprocess.run(["bash", "-c", ask], user=uid, cwd="/", capture_output=True).stdout for uid in (65534, 0)
        ]
        assert answers == [b"", b"hi"]
        local_user.finish()
        assert "from another user of this machine was refused" in command.stderr.read()


@pytest.mark.slow
def test_it_ends_with_its_point_while_the_sweep_goes_on(user):
    run = f'[ "$LR" = 2 ] || {{ until [ -e "$MARKS/finish-all" ]; do sleep 0.1; done; exit; }}; {access.SERVE}'
    user.jobyard("run", "-d", user.job(target="pair", matrix={"LR": [1, 2]}, run=run))
    with access.forwarded(user, "--point", "LR=2") as (command, address):
        assert access.fetch(f"{address}/hello") == b"hello"
        user.finish()
        assert command.wait() == 0 and "LR=2) is no longer running on node02" in command.stderr.read()
    (user.marks / "finish-all").touch()


@pytest.mark.slow
def test_ports_that_do_not_work_are_explained(local_user):
    user = local_user
    user.jobyard("run", "-d", user.job(run=HOLD))
    # It is bound and does not listen, so no other program can have the port.
    with socket.socket(socket.AF_INET6) as silent, socket.create_server(("127.0.0.1", 0)) as taken:
        silent.bind(("::", 0))
        port, used = silent.getsockname()[1], taken.getsockname()[1]
        for ports, said in [
            ("http", "is not a port"),
            (port, "runs on this machine"),
            (f"{used}:{port}", "already in use"),
        ]:
            assert said in user.jobyard("forward", "job.yml", ports, exits=2).stderr
        (user.marks / "port").write_text(f"{port}\n")
        with access.forwarded(user) as (command, address):
            for _ in range(2):
                with pytest.raises(OSError, match=r"closed connection|reset"):
                    access.fetch(address)
            user.finish()
            assert command.stderr.read().count(f"Nothing answers on port {port} of localhost: Connection refused.") == 1
