"""Settling where a new run goes. Submits that race may see different room, and on different hosts both would run."""

from __future__ import annotations

import contextlib
import itertools
import time

from .._backends.base import Backend
from .._job.messages import ChoiceReply, ChoiceRequest
from .._job.typed import TypedDict
from .._store import files
from .._store.store import Store

_LIFETIME = 24 * 3600  # Longer than any submit takes, with its environment's build.


class _Choice(TypedDict):
    hosts: list[str]


def settle_choice(backend: Backend, store: Store, request: ChoiceRequest) -> ChoiceReply:
    """The first choice that suits the job stands."""
    folder = store.path / "choices"
    store.create()
    folder.mkdir(mode=0o700, exist_ok=True)
    for name in files.names_in(folder):
        with contextlib.suppress(FileNotFoundError):
            if (folder / name).stat().st_mtime < time.time() - _LIFETIME:
                (folder / name).unlink()
    for generation in itertools.count():
        path = folder / f"{request['name']}.{request['floor']}.{generation}.json"
        files.publish(path, _Choice(hosts=request["hosts"]))
        standing = files.read(path, _Choice)
        hosts = standing["hosts"] if standing else []
        if len(hosts) == len(request["hosts"]) and set(hosts) <= set(request["suitable"]):
            break
    return {"hosts": hosts}
