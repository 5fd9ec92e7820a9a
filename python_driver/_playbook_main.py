"""The program that stands in for `ansible-playbook`, which need not be on PATH.

Arguments: the session's private folder, the driver's pid, and those of ansible-playbook. Among these,
`--fetch-vars=SOCKET` stands for the `--extra-vars` that the driver sends there.
"""

import atexit
import contextlib
import gc
import os
import runpy
import shutil
import signal
import socket
import sys
import sysconfig
import tempfile
from typing import NoReturn


def leave_terminal() -> None:
    """From now on Ctrl-C reaches only the driver, which ends one call by it and not the session."""
    with contextlib.suppress(PermissionError):  # It has left before.
        os.setsid()
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)


def start_collecting_garbage() -> None:
    gc.freeze()
    gc.enable()


def poll_less_often() -> None:
    """Ansible would look for its task's end a thousand times a second, which takes 3% of a core for a whole session."""
    from ansible import constants

    constants.DEFAULT_INTERNAL_POLL_INTERVAL = 0.01


def exit_when_cleared(folder: str, driver: int) -> NoReturn:
    """Python's own exit would take a tenth of a second to free Ansible's objects."""
    if os.getppid() != driver:  # The driver was killed, or it would do this.
        shutil.rmtree(folder, ignore_errors=True)
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    os._exit(0)


def with_variables_fetched(argument: str) -> str:
    option, _, path = argument.partition("=")
    if option != "--fetch-vars":
        return argument
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        line = connection.makefile("rb").readline()
    if not line.endswith(b"\n"):
        sys.exit("The caller has gone before it had sent its variables.")
    # A file without a name goes with this process, however that ends.
    with open(os.memfd_create("variables"), "wb") if hasattr(os, "memfd_create") else tempfile.TemporaryFile() as file:
        file.write(line)
        file.seek(0)
        link = f"/dev/fd/{os.dup(file.fileno())}"
    leave_unresolved(link)
    return f"--extra-vars=@{link}"


def leave_unresolved(link: str) -> None:
    """Ansible would replace the link by the name that its file does not have."""
    from ansible.cli.arguments import option_helpers

    resolve = option_helpers.unfrackpath
    option_helpers.unfrackpath = lambda path, *rest, **more: path if path == link else resolve(path, *rest, **more)


def main() -> None:
    folder, driver, *arguments = sys.argv[1:]
    atexit.register(exit_when_cleared, folder, int(driver))  # The first to be registered runs last.
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwinding turns the echo on again after a prompt.
    # Vault and ask_pass put their questions before Ansible's first fork.
    if os.isatty(0):
        os.register_at_fork(before=leave_terminal)
    else:
        leave_terminal()
    with open(os.path.join(folder, "pid"), "w") as file:
        file.write(str(os.getpid()))
    # Starting makes many objects and little garbage.
    gc.disable()
    os.register_at_fork(after_in_parent=start_collecting_garbage, after_in_child=start_collecting_garbage)
    os.register_at_fork(after_in_parent=poll_less_often)
    # The newest Ansible keeps a socket in this folder. Setting TMPDIR would also move a local job's files.
    tempfile.tempdir = folder
    # The ssh plugin seeks its askpass program beside this path.
    sys.argv = [os.path.join(sysconfig.get_path("scripts"), "ansible-playbook")]
    sys.argv += map(with_variables_fetched, arguments)
    runpy.run_module("ansible.cli.playbook", run_name="__main__")


if __name__ == "__main__":
    main()
