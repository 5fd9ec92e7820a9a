"""`shell` and `forward` as a user meets them. The same trials run on each back end."""

import contextlib
import http.client
import os
import shlex
import signal
import socket
import subprocess
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pexpect

from .user import BIN, HOLD, command_lines
from .waiting import eventually

SERVER = Path(__file__).with_name("web_server.py").read_text()
# It serves on the node's loopback, as TensorBoard and Jupyter do.
SERVE = f'[ "$RANK" != 0 ] || {{ python3 -c {shlex.quote(SERVER)} & }}; {HOLD}'
# A terminal or a launcher could take some of these for commands or line ends.
AWKWARD = b"\n~.\r\n" + bytes(range(256)) * 100 + os.urandom(3_000_000)


def command_of(user, *words, options=()):
    inventories = [word for inventory in user.inventories for word in ("-i", inventory)]
    return [BIN / "jobyard", "shell", "job.yml", *inventories, *map(str, options), "--", *words]


def run_beside(user, *words, options=(), stdin=b""):
    command = command_of(user, *words, options=options)
    return subprocess.run(command, input=stdin, capture_output=True, cwd=user.folder, env=user.environment)


def variables_beside(user, *options):
    shown = run_beside(user, "env", "-0", options=options)
    assert shown.returncode == 0, shown.stderr
    return dict(entry.split("=", 1) for entry in shown.stdout.decode().split("\0") if entry)


def sleeping(seconds):
    return [pid for pid, line in command_lines().items() if line == f"sleep\0{seconds}\0".encode()]


def unusual_seconds():
    """By these a test knows its own `sleep`."""
    return 100_000 + int.from_bytes(os.urandom(3))


def try_pipes(user):
    ended = run_beside(user, "sh", "-c", 'cat; printf "%s" "$1" >&2; exit 7', "sh", "a  $b 'c'", stdin=AWKWARD)
    assert (ended.returncode, ended.stdout == AWKWARD, ended.stderr) == (7, True, b"a  $b 'c'")


def try_terminal(user, *options):
    """Its size, Ctrl-C, Ctrl-Z and the exit code. What is left in the background goes with the shell."""
    terminal, seconds = user.on_terminal("shell", "job.yml", *options), unusual_seconds()

    def answer(line, expected):
        terminal.sendline(line)
        terminal.expect_exact(expected)

    terminal.expect_exact(f"({user.name}) ")
    answer("stty size", "40 200")
    terminal.setwinsize(33, 111)
    answer('until [ "$(stty size)" != "40 200" ]; do sleep 0.1; done; stty size', "33 111")
    terminal.sendline(f"sleep {seconds}")
    eventually(lambda: sleeping(seconds))
    terminal.sendcontrol("z")
    terminal.expect_exact("Stopped")
    answer("fg", f"sleep {seconds}")
    eventually(lambda: Path(f"/proc/{sleeping(seconds)[0]}/stat").read_text().split()[2] != "T")
    terminal.sendcontrol("c")
    eventually(lambda: not sleeping(seconds))
    answer("echo code-$?", "code-130")
    terminal.sendline(f"(trap '' HUP; sleep {seconds} &)")
    eventually(lambda: sleeping(seconds))
    terminal.sendline("exit 3")
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 3 and not sleeping(seconds)


@contextlib.contextmanager
def interrupted(user):
    """A command that runs on a terminal meanwhile, and then has its own answer to Ctrl-C."""
    script = "trap 'exit 6' INT; [ -t 0 ] && echo on-a-terminal; while :; do sleep 0.1; done"
    program, *arguments = map(str, command_of(user, "sh", "-c", script))
    terminal = pexpect.spawn(program, arguments, cwd=user.folder, env=user.environment, timeout=120)
    terminal.expect_exact("on-a-terminal")
    yield
    terminal.sendcontrol("c")
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 6


def try_dying(user):
    seconds = unusual_seconds()
    words = "sh", "-c", f"trap '' HUP; setsid sleep {seconds} & exec sleep {seconds}"
    command = subprocess.Popen(
        command_of(user, *words), cwd=user.folder, env=user.environment, stdin=subprocess.DEVNULL
    )
    eventually(lambda: len(sleeping(seconds)) == 2)
    user.kill(command)
    eventually(lambda: not sleeping(seconds))


@contextlib.contextmanager
def forwarded(user, *options):
    """Gives the command, and the address that it prints."""
    eventually(lambda: user.marked("port"))
    command = user.start("jobyard", "forward", "job.yml", f"0:{user.marked('port')[0]}", *options)
    try:
        address = command.stdout.readline().strip()
        assert address.startswith("http://127.0.0.1:"), command.communicate()
        yield command, address
    finally:
        command.send_signal(signal.SIGTERM)
        command.communicate()


def fetch(address, body=None):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address, body) as response:
        return response.read()


def try_requests(address):
    """Beside an open WebSocket and an unread download, requests pass that the server answers only together."""
    port = urllib.parse.urlsplit(address).port
    with (
        socket.create_connection(("127.0.0.1", port)) as web_socket,
        socket.create_connection(("127.0.0.1", port)) as slow,
    ):
        slow.sendall(b"GET /endless HTTP/1.1\r\n\r\n")
        web_socket.sendall(b"GET /socket HTTP/1.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n")
        answers = web_socket.makefile("rb")
        assert b" 101 " in answers.readline() and http.client.parse_headers(answers)["Upgrade"] == "websocket"
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(fetch, [f"{address}/together"] * 4)) == [b"together"] * 4
        is_same = fetch(f"{address}/echo", AWKWARD) == AWKWARD
        assert is_same
        for text in (b"ping", b"pong"):
            web_socket.sendall(b"\x81\x84\0\0\0\0" + text)
            assert answers.read(6) == b"\x81\x04" + text
        answers.close()
