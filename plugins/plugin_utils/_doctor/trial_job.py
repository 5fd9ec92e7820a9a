"""The submit request for the job of `jobyard doctor --job`."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from ...module_utils._backends.registry import BACKENDS
from ...module_utils._doctor.trial_job import FIELDS
from .._engine.gang_key import new_gang_key
from .._engine.site import credentials_of, fit_to_target
from .._jobfile.loading import from_mapping
from .._transport.runtime import packed_runtime


def request(
    site: dict[str, Any], host: str, address: str, variable: Callable[[str], Any], timeout: float
) -> dict[str, Any]:
    # Login nodes of one cluster share a store, and are examined at the same time.
    spec = from_mapping({"name": f"jobyard-doctor-{os.urandom(4).hex()}", **FIELDS}, os.getcwd())["spec"]
    backend = site["backend"]
    return {
        "operation": "submit",
        "host": host,
        "target": host,
        "site": site,
        "backend": backend,
        "runtime": packed_runtime(),
        "spec": fit_to_target(spec, site),
        "secrets": credentials_of(spec, backend, host, variable),
        "snapshot": None,
        "nodes": 1,
        "gang": {"hosts": [host], "addresses": [address], "node": 0} if BACKENDS[backend].uses_inventory_hosts else {},
        "gang_key": new_gang_key(),
        "check": False,
        "again": False,
        "may_start": True,
        "floor": 0,
        "timeout": timeout,
    }
