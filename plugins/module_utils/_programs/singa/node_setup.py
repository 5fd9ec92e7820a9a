"""Prepares a node for an attempt of a `singa` job. What SINGA would crash or hang on is said in words here."""

from __future__ import annotations

import contextlib
import ipaddress
import os
import shutil
import socket
import sys
from pathlib import Path

from ..._job.errors import InvalidJob
from ..._job.types import Cause, Command, Gang, Intent
from ..._store import files
from ..._store.store import Run
from .. import variables
from . import binary, checkpoints

_ZOOKEEPER_TIMEOUT = 5


def prepare(run_path: str) -> None:
    """This runs after `setup`, with its variables, in SINGA's folder."""
    run, attempt = Run(Path(run_path)), int(os.environ["JOB_ATTEMPT"])
    try:
        argv = binary.command(
            run, attempt, _own_ip_address(run.intent["gang"]) if binary.passes_host(run.intent) else ""
        )
        _check_program(argv[0])
        _check_singa_conf(run.intent)
        # SINGA's default build has no ZooKeeper, and runs one process. The other build says itself that it is down.
        if run.intent["spec"]["_singa"]["processes"] > 1:
            _check_zookeeper(run.intent)
        _stage_job_conf(run)
        command = Command(argv=argv)
        workspace = _prepare_workspace(run.intent)
        if workspace and binary.resumes(run.intent, attempt):
            command["checkpoints"] = checkpoints.on_this_host(workspace, run.intent)
    except (InvalidJob, OSError) as error:
        files.replace(run.cause_file(attempt), Cause(message=str(error)))
        sys.exit(1)
    files.replace(run.command_file(attempt), command)


def _own_ip_address(gang: Gang) -> str:
    host, address = gang["hosts"][gang["node"]], gang["addresses"][gang["node"]]
    mend = f"Set jobyard_address for {host} to the IPv4 address that the other hosts know it by."
    own = _resolved(address)
    if own is None:
        raise InvalidJob(f"{address} gives no IPv4 address to pass as -host. {mend}")
    # Debian, for one, has a machine's own name lead to 127.0.1.1.
    peers = (_resolved(peer) for peer, procs in zip(gang["addresses"], gang["procs"]) if procs)
    if own.is_loopback and not all(peer and peer.is_loopback for peer in peers):
        raise InvalidJob(f"{address} means {own}, where the other processes could not reach it. {mend}")
    return str(own)


def _resolved(address: str) -> ipaddress.IPv4Address | None:
    try:
        return ipaddress.IPv4Address(socket.gethostbyname(address))
    except (OSError, UnicodeError):
        return None


def _check_program(program: str) -> None:
    if shutil.which(program):
        return
    if os.sep in program and os.path.isfile(program):
        raise InvalidJob(f"{os.path.abspath(program)} is not executable. Run chmod +x on it.")
    missing = f"{os.path.abspath(program)} does not exist" if os.sep in program else f"{program} is not on PATH"
    if " " in program:
        mend = "singa.exec is one program; its arguments go into singa.args."
    elif os.path.isfile(program):
        mend = f"For the one in singa.home, write ./{program}."
    else:
        mend = "Install it there, or correct singa.home or singa.exec."
    raise InvalidJob(f"the program {missing}. {mend}")


def _check_singa_conf(intent: Intent) -> None:
    singa_conf = binary.singa_conf_of(intent)
    if not singa_conf.is_file():
        raise InvalidJob(f"{singa_conf} does not exist. SINGA reads its settings from it; is singa.home right?")


def _check_zookeeper(intent: Intent) -> None:
    singa_conf = binary.singa_conf_of(intent)
    servers = binary.installation_of(intent).zookeeper_host.partition("/")[0]  # A root path may follow the list.
    problems = []
    for server in map(str.strip, servers.split(",")):
        problem = _problem_with(server)
        if not problem:
            return
        problems.append(f"{server} ({problem})")
    raise InvalidJob(
        f"ZooKeeper does not answer at {' or '.join(problems)}. Start it, or correct zookeeper_host in {singa_conf}."
    )


def _problem_with(server: str) -> str | None:
    host, _, port = server.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        return "this is not host:port"
    try:
        with socket.create_connection((host.strip("[]"), int(port)), _ZOOKEEPER_TIMEOUT) as connection:
            connection.sendall(b"srvr")  # The one command that is allowed by default.
            with connection.makefile("rb") as stream:
                answer = stream.readline(200)
    except (OSError, UnicodeError) as error:
        return str(getattr(error, "strerror", None) or error)
    if answer.startswith((b"Zookeeper version", b"srvr is not executed")):
        return None
    return "it is not serving requests" if b"not currently serving" in answer else "another program has the port"


def _stage_job_conf(run: Run) -> None:
    path = binary.job_conf_of(run)
    if path:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(variables.as_bytes(run.intent["spec"]["_files"]["singa.conf"]))


def _prepare_workspace(intent: Intent) -> Path | None:
    if not intent["spec"]["_singa"]["workspace"]:
        return None
    workspace = Path(intent["spec"]["_singa"]["workspace"]).absolute()
    try:
        workspace.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidJob(f"the conf's workspace, {workspace}, cannot be made: {error.strerror}.") from None
    with contextlib.suppress(OSError):  # The leader may have no process, and then needs to write nothing here.
        checkpoints.leave_mark(workspace, intent)
    return workspace
