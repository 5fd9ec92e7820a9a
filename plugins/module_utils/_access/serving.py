"""The job's end of a shell or a forwarded port, on the machine where that is."""

from __future__ import annotations

import signal

from .._job.errors import JobError
from .._store.store import run_at
from .._supervisor.signals import PASSED_ON
from .multiplexer import Multiplexer
from .place import Place
from .port import serve_port
from .shell import Shell

# For the last note to be taken, before the end of this process says that all is over.
_PARTING_SECONDS = 10


def serve_on_node(run_path: str, attempt: str, node: str) -> None:
    """What a back end's launcher starts."""
    serve(Place(run_at(run_path), int(attempt), int(node), is_running=True, is_in_allocation=True), 0, 1)


def serve(place: Place, reading: int, writing: int) -> None:
    user = Multiplexer(reading, writing)
    # A scheduler's warnings to the job reach this process too. One that is ignored would stay so in a child.
    for number in {*PASSED_ON, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM}:
        signal.signal(number, lambda number, _: user.notes.put({"type": "signalled", "number": number}))
    wanted = user.first_note()
    while wanted["type"] == "signalled" and wanted["number"] != signal.SIGTERM:
        wanted = user.first_note()
    try:
        if wanted["type"] == "shell_wanted":
            Shell(place, user, wanted).serve()
        elif wanted["type"] == "port_wanted":
            serve_port(place, user, wanted["port"])
        else:
            return
    except (JobError, OSError) as error:
        user.start()
        user.tell({"type": "failed", "message": str(error)})
    user.is_closed.wait(_PARTING_SECONDS)
