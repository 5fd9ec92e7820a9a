"""The playbook's end of a session leaves when the driver has gone, although the signal for that may get lost."""

import contextlib
import multiprocessing
import signal
import socket
import tempfile
import threading
import time
from unittest.mock import Mock

import pytest
from ansible_collections.jobyard.core.plugins.plugin_utils._transport import session
from ansible_collections.jobyard.core.plugins.plugin_utils._transport import session_protocol as protocol

FORK = multiprocessing.get_context("fork")


@contextlib.contextmanager
def served_until_the_driver_goes():
    """Gives a call's connection. Fails unless the server ends after the block."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/{protocol.LIFELINE}")
        listener.listen()
        worker = FORK.Process(target=lambda: session._Server(folder, Mock()).serve())
        worker.start()
        try:
            with listener.accept()[0], socket.socket(socket.AF_UNIX) as call:
                call.connect(f"{folder}/{protocol.CALLS}")
                yield call
            worker.join(30)
            assert worker.exitcode == 0
        finally:
            worker.kill()
            worker.join()


def test_it_ends_although_the_first_signal_is_overlooked(monkeypatch):
    send, overlooked = signal.pthread_kill, FORK.Event()
    monkeypatch.setattr(signal, "pthread_kill", lambda *to: send(*to) if overlooked.is_set() else overlooked.set())
    with served_until_the_driver_goes():
        pass
    assert overlooked.is_set()


def test_it_ends_although_a_template_swallows_the_signals_exception(monkeypatch):
    def prepare(_request, _play):
        try:
            is_preparing.set()
            while True:
                time.sleep(0.1)
        except session._SessionEnded:
            swallowed.set()
        time.sleep(600)

    is_preparing, swallowed = FORK.Event(), FORK.Event()
    monkeypatch.setattr(session, "prepare", prepare)
    monkeypatch.setattr(session, "_is_closed", lambda _: False)  # Or the call would be abandoned first.
    with served_until_the_driver_goes() as call:
        details = {"environment": {}, "request": {}, "has_terminal": False, "log_is_on_terminal": False}
        protocol.send(call, "call", details)
        assert is_preparing.wait(30)
    assert swallowed.is_set()


@pytest.mark.parametrize("is_ansible_alive", [True, False])
def test_a_call_that_fails_since_ansible_was_killed_shows_no_traceback(monkeypatch, is_ansible_alive):
    ours, theirs = socket.socketpair()
    server = session._Server("", Mock())
    server._calls[threading.current_thread()] = theirs
    if not is_ansible_alive:
        monkeypatch.setattr("os.getppid", lambda: -1)
    server._carry_out(Mock(side_effect=FileNotFoundError), theirs, has_terminal=False, log_is_on_terminal=False)
    with ours, ours.makefile("rb") as answer:
        assert (b"Traceback" in answer.read()) == is_ansible_alive
