"""What kind of machine this is."""

from __future__ import annotations

import contextlib
import os
import sys

from ..._backends.registry import BACKENDS
from ..descriptor import Wanted
from .inputs import Platform


def platform() -> Platform:
    glibc = None
    with contextlib.suppress(OSError, ValueError):
        glibc = (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")[2] or None
    return {"machine": os.uname().machine, "glibc": glibc}


def is_moved(wanted: Wanted) -> bool:
    """Whether the job's nodes get a copy, under another path."""
    return not BACKENDS[wanted.site["backend"]].nodes_see_store


def python_of(wanted: Wanted) -> str:
    """The supervisor's, which every node therefore has."""
    return os.path.expanduser(wanted.site.get("python") or sys.executable)
