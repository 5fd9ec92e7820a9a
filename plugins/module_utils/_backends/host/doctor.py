"""What `jobyard doctor` checks on a plain host."""

from __future__ import annotations

import shutil

from ..._doctor import findings
from ..._doctor.checks import BackendChecks
from ..._job.messages import Finding
from ..._job.types import Site
from ..._machine import login
from .gpus import overview


class HostChecks(BackendChecks):
    def examine_machine(self, site: Site, host: str) -> list[Finding]:
        path = login.environment_of(site, host).get("PATH")
        if not site.get("gpus") and not shutil.which("nvidia-smi", path=path):
            return []  # Looking further would run jobyard_setup on every host.
        found = overview.for_job(site, host, {})
        if "trouble" in found:
            return [findings.warning("gpus", found["trouble"], "Until it works, no job with resources.gpus starts.")]
        missing = sorted(set(site.get("gpus", ())) - {row["index"] for row in found["gpus"]})
        if missing:
            message = f"jobyard_gpus names {', '.join(map(str, missing))}, but {host} {found['summary']}"
            return [findings.warning("gpus", message, "Give the indices that `nvidia-smi -L` shows there.")]
        if site.get("gpus") == []:
            return []
        if not found["gpus"]:
            mend = "Until that changes, a job with resources.gpus is refused."
            return [findings.warning("gpus", f"{host} {found['summary']}", mend)]
        by_holder: dict[str, list[str]] = {}
        for row in found["gpus"]:
            state = f"in use by {row['holder']}" if row["holder"] else "free"
            by_holder.setdefault(state, []).append(str(row["index"]))
        models = " and ".join(dict.fromkeys(row["model"] for row in found["gpus"]))
        states = "; ".join(f"{','.join(indices)} {state}" for state, indices in by_holder.items())
        return [findings.ok("gpus", f"{len(found['gpus'])} of {models}: {states}")]
