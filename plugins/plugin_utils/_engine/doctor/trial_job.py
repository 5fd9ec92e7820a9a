"""The submit request for the job of `jobyard doctor --job`."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from ....module_utils._backends.registry import BACKENDS
from ....module_utils._doctor.trial_job import FIELDS
from ....module_utils._job.messages import TrialRequest
from ....module_utils._job.types import Site
from ..._jobfile.loading import from_mapping
from ..gang_key import new_gang_key
from ..site import credentials_of, fit_to_target


def request(site: Site, host: str, address: str, variable: Callable[[str], Any], timeout: float) -> TrialRequest:
    # Login nodes of one cluster share a store, and are examined at the same time.
    spec = from_mapping({"name": f"jobyard-doctor-{os.urandom(4).hex()}", **FIELDS}, "/")["spec"]
    backend = site["backend"]
    return {
        "target": host,
        "spec": fit_to_target(spec, site),
        "secrets": credentials_of(spec, backend, host, variable),
        "snapshot": None,
        "nodes": 1,
        "gang": {"hosts": [host], "addresses": [address], "node": 0} if BACKENDS[backend].uses_inventory_hosts else {},
        "gang_key": new_gang_key(),
        "again": False,
        "may_start": True,
        "floor": 0,
        "timeout": timeout,
    }
