"""Whether a host's Hadoop client leads to YARN."""

from __future__ import annotations

from ..._job.errors import InvalidJob
from ..._job.messages import Detection
from ..._job.types import Site
from ..._machine import login
from .configuration import of_client


def detect(site: Site) -> Detection | None:
    try:
        configuration = of_client({**login.variables(), **site["env"]})
    except InvalidJob as error:
        return {"summary": f"YARN, but {error}", "choices": []}
    # A client may be there for HDFS alone.
    if not configuration or not any(key.startswith("yarn.") for key in configuration.properties):
        return None
    return {"summary": f"YARN at {', '.join(configuration.resource_managers())}", "choices": []}
