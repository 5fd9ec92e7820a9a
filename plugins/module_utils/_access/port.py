"""Carrying the user's connections to a port of this node. Nothing listens here."""

from __future__ import annotations

import contextlib
import os
import queue
import signal
import socket
import time

from .._machine import network
from .._supervisor import rank_note
from .._supervisor.keeper import allow_files_for
from .multiplexer import Multiplexer, in_thread
from .place import Place

_WATCH_INTERVAL = 1.0
_CONNECT_TIMEOUT = 10
_MOST_CONNECTIONS = 1000


def serve_port(place: Place, user: Multiplexer, port: int) -> None:
    allow_files_for(_MOST_CONNECTIONS)
    # Only a sweep's first host is told of a point's outcome.
    sign_of_life = rank_note.path_of(place.run, place.attempt, place.node)
    user.start()
    user.tell({"type": "ready", "remarks": [], "network": network.identity()})
    watched_at = time.monotonic()
    while True:
        with contextlib.suppress(queue.Empty):
            note = user.notes.get(timeout=_WATCH_INTERVAL)
            if note["type"] == "connect":
                in_thread(_carry, user, note["flow"], port)
            elif note["type"] == "closed":
                return
            elif note["type"] == "signalled" and note["number"] == signal.SIGTERM:
                break
        # Afterwards the port may be somebody else's.
        if time.monotonic() - watched_at >= _WATCH_INTERVAL:
            watched_at = time.monotonic()
            if place.has_ended() or (sign_of_life and not os.path.exists(sign_of_life)):
                break
    user.tell({"type": "job_ended"})


def _carry(user: Multiplexer, flow: int, port: int) -> None:
    connection, problems = None, []
    for address in network.own_addresses():
        try:
            connection = socket.create_connection((address, port), _CONNECT_TIMEOUT)
        except OSError as error:
            problems.append(error.strerror or str(error))
        else:
            connection.settimeout(None)
            break
    user.tell({"type": "connected", "problem": None if connection else problems[0]})
    user.carry(flow, connection)
