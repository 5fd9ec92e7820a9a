"""What the controller asks the runtime directly, at a tenth of the cost of a module call."""

from __future__ import annotations

import importlib
import os
import sys
from pathlib import Path
from typing import Any

from .._backends.base import Backend
from .._operations import news
from .._operations.batch import answer
from .._store.store import Store

# Each operation of the modules, and the file that has it.
OPERATIONS = {
    **dict.fromkeys(("submit", "join", "vet", "withdraw"), "submit"),
    **dict.fromkeys(("one_job", "all_jobs", "outputs"), "info"),
    **dict.fromkeys(("cancel", "stored"), "control"),
    **dict.fromkeys(("remove", "prune"), "removal"),
    "news": "news",
}


def _backend_class(name: str) -> type[Backend]:
    backend: type[Backend]
    if name == "slurm":
        from .._backends.slurm.backend import Slurm as backend
    elif name == "paddlecloud":
        from .._backends.paddlecloud.backend import PaddleCloud as backend
    else:
        from .._backends.host.backend import Host as backend
    return backend


def _call(request: dict[str, Any]) -> dict[str, Any]:
    if not os.path.basename(sys.argv[0]).endswith(f"-{sys.implementation.cache_tag}.pyz"):
        return {"needs_module": True}  # Python has been upgraded in place.
    file = importlib.import_module(f".._operations.{OPERATIONS[request['operation']]}", __package__)
    return answer(getattr(file, request["operation"]), _backend_class(request["backend"]), request)


def _news(request: dict[str, Any]) -> dict[str, Any]:
    return news.news(_backend_class(request["backend"])({"env": {}}), Store(None), request)


def _pieces(request: dict[str, Any]) -> dict[str, Any]:
    result = []
    for path, offset, size in request["pieces"]:
        with open(path, "rb") as file:
            file.seek(offset)
            result.append(news.as_base64(file.read(size)))
    return {"pieces": result}


def _digests(request: dict[str, Any]) -> dict[str, Any]:
    from .._store.unpacking import content_of  # Every other question would pay for its imports.

    return {"digests": [content_of(Path(path).resolve()) for path in request["paths"]]}


COMMANDS = {"call": _call, "news": _news, "pieces": _pieces, "digests": _digests}
