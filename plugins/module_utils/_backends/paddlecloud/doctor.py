"""Whether PaddleCloud's client is there, and the service answers it."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import cast

from ..._doctor.checks import BackendChecks
from ..._doctor.findings import failed, ok
from ..._job.errors import Unavailable
from ..._job.messages import Finding
from ..._job.types import Intent, Site, Spec
from ..._store.store import Run
from .client import Client


class _Trial(Run):
    """The little of a run that the client needs to ask for a list."""

    def __init__(self, folder: str, site: Site, trial: Spec, secrets: dict[str, str]) -> None:
        super().__init__(Path(folder, "1"))
        self.path.mkdir()
        self.intent = cast(Intent, {"site": site, "spec": trial, "key": "0" * 12})
        self._secrets = secrets

    def secrets(self) -> dict[str, str]:
        return self._secrets


class PaddleCloudChecks(BackendChecks):
    def examine(self, site: Site, trial: Spec, secrets: dict[str, str]) -> list[Finding]:
        with tempfile.TemporaryDirectory(prefix="jobyard-doctor-") as folder:
            client = Client(_Trial(folder, site, trial, secrets))
            try:
                program, reply = client.program(), client.list_by_name()
            except Unavailable as error:
                mend = "Install it, or give its path as client in jobyard_paddlecloud."
                return [failed("paddlecloud", str(error).partition(" Install it")[0].rstrip("."), mend)]
        if reply.listing is None:
            mend = "Check client, ak and sk in jobyard_paddlecloud, and the client's ~/.paddlecli/config."
            return [failed("paddlecloud", f"{program} gives no list of jobs: {client.words_of(reply)}", mend)]
        return [ok("paddlecloud", f"the service answers {program}")]
