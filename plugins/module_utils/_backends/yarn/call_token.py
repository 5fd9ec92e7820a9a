"""The one delegation token with which a call on the target moves files under Kerberos.

Without it, the NameNode would make a token for each transfer, and keep that for a day.
"""

from __future__ import annotations

import os
import time
from typing import NamedTuple

from .hdfs import Hdfs

# Nobody renews it, and a process that holds a run may wait for days.
_MOST_SECONDS = 3600


class _Held(NamedTuple):
    hdfs: Hdfs
    token: str
    since: float


# By process too, since a fork outlives the call that cancels its parent's.
_held: dict[tuple[int, str], _Held] = {}


def token_for(cluster: str, hdfs: Hdfs) -> str:
    key = os.getpid(), cluster
    if key in _held and time.monotonic() - _held[key].since > _MOST_SECONDS:
        hdfs.cancel_token(_held.pop(key).token)
    if key not in _held:
        _held[key] = _Held(hdfs, hdfs.delegation_token(), time.monotonic())
    return _held[key].token


def cancel_all() -> None:
    for key in [key for key in _held if key[0] == os.getpid()]:
        held = _held.pop(key)
        held.hdfs.cancel_token(held.token)
