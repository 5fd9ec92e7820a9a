"""After one module call, a host's calls go straight to the runtime that it has installed."""

import importlib
import json
import os
import shutil
import subprocess
import sys

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._runtime.answering import OPERATIONS
from ansible_collections.jobyard.core.plugins.module_utils._store.store import Store
from ansible_collections.jobyard.core.plugins.plugin_utils._shortcut import home_in_shell
from support.user import MARK


def needs_module(user, *arguments, **variables):
    return "Using module file" in user.jobyard(*arguments, "-vvv", **variables).stderr


def test_a_module_is_needed_once_for_each_python_and_wherever_pipelining_is_off(user, tmp_path):
    home = ("-e", f"jobyard_home={tmp_path}/store")
    file = user.job(target="node01", run=MARK)
    assert needs_module(user, "run", file, "--check", *home)
    assert not (tmp_path / "store").exists()
    assert needs_module(user, "run", file, *home)
    assert not needs_module(user, "run", file, "--again", *home)
    assert needs_module(user, "status", file, *home, ANSIBLE_PIPELINING="false")

    python = tmp_path / "python"
    python.symlink_to(os.path.realpath(sys.executable))
    other = (*home, "-e", f"ansible_python_interpreter={python}")
    assert needs_module(user, "status", file, *other)
    assert not needs_module(user, "remove", file, *other)
    assert user.marked("ran") == ["node01"] * 2


def executable(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_every_call_goes_through_a_python_that_is_a_wrapper(user, tmp_path):
    wrapper = executable(tmp_path / "python", 'SITE=loaded exec /usr/bin/python3 "$@"')
    arguments = ("run", user.job(target="node01", run='echo "[$SITE]" >> "$MARKS/ran"'), "--again")
    for is_first in (True, False):
        assert needs_module(user, *arguments, "-e", f"ansible_python_interpreter={wrapper}") == is_first
    assert user.marked("ran") == ["[loaded]"] * 2


@pytest.mark.parametrize("shell", ["tcsh", "fish"])
def test_the_login_shell_need_not_be_a_posix_one(user, tmp_path, shell):
    """sshd runs the account's own shell, which a test cannot change. So the client has it start the other."""
    program = shutil.which(shell) or pytest.skip(f"no {shell}")
    client = tmp_path / "client.py"
    client.write_text(
        "import os, shlex, sys\n"
        "*options, command = sys.argv[1:]\n"
        f"os.execvp('ssh', ['ssh', *options, shlex.join([{program!r}, '-c', command])])\n"
    )
    ssh = executable(tmp_path / "ssh", f'echo >> {user.marks}/logins; exec {sys.executable} -IS {client} "$@"')
    home = json.dumps({"jobyard_home": f"{tmp_path}/it's a\\ store!x/{{{{ inventory_hostname }}}}"})
    file = user.job(target="pair", nodes=2, run="for n in 1 2 3 4 5 6; do echo $n; sleep 0.3; done")
    for _ in range(2):
        assert "[1] 6" in user.jobyard("run", file, "--again", "-e", home, ANSIBLE_SSH_EXECUTABLE=ssh).stdout
    assert user.record("status", file, "-e", home)["run_number"] == 2 and user.marked("logins")


def test_the_runtime_has_each_operation_of_the_modules(monkeypatch):
    served = {}
    for name in ("host_job", "slurm_submit", "singa_job", "paddlecloud_job", "job_info", "job_control"):
        module = importlib.import_module(f"ansible_collections.jobyard.core.plugins.modules.{name}")
        monkeypatch.setattr(module, "serve", lambda _, operations: served.update(operations))
        module.main()
    assert {name: call.__module__.rpartition(".")[2] for name, call in served.items()} == OPERATIONS


@pytest.mark.parametrize("is_in_inventory", [True, False])
@pytest.mark.parametrize("home", [None, "/a b/$(c)", "it's here", "~", "~/a  b", "~root/a", "./*", "-n"])
def test_the_shell_finds_the_store_where_python_does(monkeypatch, tmp_path, home, is_in_inventory):
    monkeypatch.setenv("HOME", str(tmp_path / "my home"))
    monkeypatch.setenv("JOBYARD_HOME", "" if is_in_inventory else home or "")
    site = {"home": home} if is_in_inventory else {}
    shown = subprocess.check_output(["/bin/sh", "-c", f'home={home_in_shell(site)}; printf %s "$home"'], text=True)
    assert os.path.normpath(shown) == str(Store(site.get("home")).path)
