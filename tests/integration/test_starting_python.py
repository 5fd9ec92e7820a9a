"""What may stand between ssh and the runtime: the login shell, ansible_shell_executable, a wrapper of Python."""

import json
import shutil
import sys

import pytest


def executable(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_every_call_goes_through_a_python_that_is_a_wrapper(user, tmp_path):
    wrapper = executable(tmp_path / "python", 'SITE=loaded exec /usr/bin/python3 "$@"')
    arguments = ("run", user.job(target="node01", run='echo "[$SITE]" >> "$MARKS/ran"'), "--again")
    for _ in range(2):  # The second finds the runtime in the store.
        user.jobyard(*arguments, "-e", f"ansible_python_interpreter={wrapper}")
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


def test_the_shell_that_the_inventory_names_starts_python(user, tmp_path):
    shell = executable(tmp_path / "shell", 'SITE=loaded exec /bin/sh "$@"')
    file = user.job(target="node01", run='echo "[$SITE]"')
    assert user.jobyard("run", file, "-e", f"ansible_shell_executable={shell}").stdout == "[loaded]\n"
