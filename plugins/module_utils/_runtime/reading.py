"""Questions that are asked too often for a module call each: a run's news, and pieces of its outputs."""

from __future__ import annotations

from typing import Any

from .._backends.base import Backend
from .._job.store import Store
from .._operations import news


def _news(request: dict[str, Any]) -> dict[str, Any]:
    backend: type[Backend]
    if request["backend"] == "slurm":
        from .._backends.slurm.backend import Slurm as backend
    else:
        from .._backends.host import Host as backend
    return news.news(backend({"env": {}}), Store(None), request)


def _pieces(request: dict[str, Any]) -> dict[str, Any]:
    result = []
    for path, offset, size in request["pieces"]:
        with open(path, "rb") as file:
            file.seek(offset)
            result.append(news.as_base64(file.read(size)))
    return {"pieces": result}


COMMANDS = {"news": _news, "pieces": _pieces}
