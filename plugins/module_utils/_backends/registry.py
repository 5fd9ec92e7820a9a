"""Every back end, for the operations that meet runs of any kind."""

from __future__ import annotations

from .base import Backend
from .host import Host

BACKENDS: dict[str, type[Backend]] = {"host": Host}
