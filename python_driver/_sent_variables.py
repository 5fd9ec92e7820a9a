"""Variables that Python gives as mappings. They may be secret, and a kill would leave a file, so they go by socket."""

import contextlib
import json
import os
import socket
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NoReturn

from ._errors import InvalidJob

SOCKET = "variables"  # In the session's private folder.


class Sender:
    """The playbook connects once for each mapping, before Ansible starts."""

    def __init__(self, mappings: Iterable[Mapping[str, object]]) -> None:
        self._unsent = [json.dumps(_literal(each), default=_refuse).encode() + b"\n" for each in mappings]
        self._listener = socket.socket(socket.AF_UNIX)

    def start(self, folder: Path) -> None:
        if self._unsent:
            self._listener.bind(str(folder / SOCKET))
            self._listener.listen()
            self._listener.settimeout(0.02)  # Closing a socket does not wake a thread that waits on it.
            threading.Thread(target=self._send, name="jobyard-variables", daemon=True).start()

    def close(self) -> None:
        self._unsent = []
        self._listener.close()

    def _send(self) -> None:
        while unsent := self._unsent:
            with contextlib.suppress(OSError), self._listener.accept()[0] as connection:
                connection.settimeout(None)
                connection.sendall(unsent.pop(0))


def _literal(value: object) -> object:
    """Mark text so that Ansible does not template it."""
    if isinstance(value, str | os.PathLike):
        return {"__ansible_unsafe": os.fspath(value)}
    if isinstance(value, Mapping):
        return {key: _literal(each) for key, each in value.items()}
    return [_literal(each) for each in value] if isinstance(value, list | tuple) else value


def _refuse(value: object) -> NoReturn:
    raise InvalidJob(f"Ansible cannot take a {type(value).__name__}. Give text, a number, a list or a mapping.")
