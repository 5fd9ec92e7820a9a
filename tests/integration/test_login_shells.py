"""Real login shells, with profiles that behave and profiles that do not."""

import os
import resource
import shutil
import signal
import subprocess

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._machine.login_shell import ask
from ansible_collections.jobyard.core.plugins.module_utils._programs.shell.command_line import bash
from support.profiles import SECRET, SHOW, append, expected, write_full_profile, write_profile_for
from support.waiting import eventually, is_running

SHELLS = ("bash", "dash", "zsh", "tcsh", "fish")


def login_of(shell, home, timeout=120):
    program = shutil.which(shell) or pytest.skip(f"no {shell}")
    return ask(program, {"HOME": str(home), "PATH": "/usr/bin:/bin"}, timeout)


def output(login, script):
    result = subprocess.run(bash(script), env=login.variables, preexec_fn=login.impose, capture_output=True, text=True)
    assert result.stderr == ""
    return result.stdout.strip()


def shown(login):
    return output(login, f"greet() {{ echo hello; }}; {SHOW}")


@pytest.mark.parametrize("shell", SHELLS)
def test_a_profile_may_print_ask_and_leave_a_child(tmp_path, shell):
    profile = write_profile_for(shell, tmp_path)
    append(profile, "seq 200000\nsh -c 'seq 200000 >&2; read answer; sleep 600 & echo $! > child'")
    login = login_of(shell, tmp_path)
    child = int((tmp_path / "child").read_text())
    assert is_running(child)
    os.kill(child, signal.SIGKILL)
    assert shown(login) == expected(tmp_path)
    assert login.limits[resource.RLIMIT_NOFILE] == (777, resource.getrlimit(resource.RLIMIT_NOFILE)[1])


@pytest.mark.parametrize("shell", SHELLS)
def test_a_profile_may_read_all_of_stdin(tmp_path, shell):
    append(write_profile_for(shell, tmp_path), "cat")
    assert shown(login_of(shell, tmp_path)) == expected(tmp_path)


@pytest.mark.parametrize(
    ("shell", "line"),
    [("bash", "exec zsh"), ("bash", "exec fish"), ("bash", "exec tcsh"), ("bash", "zsh"), ("tcsh", "exec bash -l")],
)
def test_a_profile_may_start_another_shell(tmp_path, shell, line):
    shutil.which(line.removeprefix("exec ").split()[0]) or pytest.skip(f"cannot {line}")
    append(write_profile_for(shell, tmp_path), line)
    assert shown(login_of(shell, tmp_path)) == expected(tmp_path)


def test_a_bash_that_the_profile_turns_into_gives_its_functions(tmp_path):
    write_full_profile(tmp_path)
    (tmp_path / ".login").write_text("exec bash -l\n")
    assert output(login_of("tcsh", tmp_path), SHOW) == expected(tmp_path)


def test_a_profile_may_be_strict_and_take_over_descriptors(tmp_path):
    append(
        write_full_profile(tmp_path), "set -aeux -o noclobber; IFS=:; exec >/dev/null 3>&- 4>&- 5>&- 6>&- </dev/null"
    )
    assert output(login_of("bash", tmp_path), SHOW) == expected(tmp_path)


def test_values_arrive_byte_for_byte(tmp_path):
    (tmp_path / ".profile").write_text("export ODD=$'a=b\\n\\xff\"$x\\n' EMPTY=\n")
    variables = login_of("bash", tmp_path).variables
    assert (os.fsencode(variables["ODD"]), variables["EMPTY"]) == (b'a=b\n\xff"$x\n', "")


def test_functions_that_would_harm_a_job_stay_behind(tmp_path):
    (tmp_path / ".profile").write_text(
        "rm() { echo never; }; cd() { echo never; }; kept() { :; }\n"
        f"huge() {{ : {'x' * 140_000}; }}\n"
        "shopt -s extglob\npattern() { case $1 in +(a)) ;; esac; }\n"
    )
    names = output(login_of("bash", tmp_path), "compgen -A function").split()
    assert {"rm", "cd", "kept", "huge", "pattern"} & set(names) == {"kept"}


@pytest.mark.parametrize(
    ("shell", "line", "code"),
    [*((shell, "exec true", 0) for shell in SHELLS), ("bash", "exit 0", 0), ("dash", "exit 3", 3)],
)
def test_a_profile_that_ends_the_shell_is_refused_without_what_it_printed(tmp_path, shell, line, code):
    append(write_profile_for(shell, tmp_path), f"echo {SECRET}\n{line}")
    with pytest.raises(InvalidJob, match=f"ended with {code} inside its profile.*jobyard_login_shell: false") as error:
        login_of(shell, tmp_path)
    assert SECRET not in str(error.value)


def test_a_profile_that_hangs_is_ended_and_refused(tmp_path):
    (tmp_path / ".profile").write_text("trap '' TERM HUP; set -m; sleep 600 & echo $! > child; wait\n")
    with pytest.raises(InvalidJob, match=r"in 3s \(jobyard_timeouts.login\).*jobyard_login_shell: false"):
        login_of("bash", tmp_path, timeout=3)
    eventually(lambda: not is_running(int((tmp_path / "child").read_text())))


@pytest.mark.parametrize(("line", "is_imposed"), [("", True), ("umask 0123", False), ("ulimit -Sn 777", False)])
def test_a_child_is_left_as_it_is_only_if_the_profile_changes_neither_umask_nor_limits(tmp_path, line, is_imposed):
    umask = os.umask(0)
    os.umask(umask)
    (tmp_path / ".bash_profile").write_text(f"umask {umask:o}\n{line}\n")
    assert login_of("bash", tmp_path).is_imposed() == is_imposed
    assert os.umask(umask) == umask
