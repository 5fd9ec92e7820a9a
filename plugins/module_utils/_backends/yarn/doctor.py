"""Whether the ResourceManager answers, and HDFS takes a run's files."""

from __future__ import annotations

import getpass
import os
from pathlib import PurePosixPath

from ..._doctor.checks import BackendChecks
from ..._doctor.findings import failed, ok, warning
from ..._job.errors import Unreachable
from ..._job.messages import Finding
from ..._job.types import Site, Spec, YarnBlock
from .cluster import Services
from .web import Denied

_CONTENT = b"jobyard doctor\n"


class YarnChecks(BackendChecks):
    nodes_share_folders = False

    def examine(self, site: Site, trial: Spec, secrets: dict[str, str]) -> list[Finding]:
        os.environ.update(site["env"])
        settings: YarnBlock = {"auth": "simple", "user": getpass.getuser(), "resource_managers": [], "webhdfs": []}
        settings.update(site["yarn"])
        services, findings = Services(settings), []
        for check, key, find in (("yarn", "resource_managers", _manager), ("hdfs", "webhdfs", _hdfs)):
            try:
                if settings.get(key):
                    findings.append(find(services, settings))
                else:
                    findings.append(
                        warning(check, f"the inventory gives no {key}", "Set it in jobyard_yarn, or in jobs.")
                    )
            except Denied as denial:
                findings.append(failed(check, str(denial).rstrip("."), "Check user, auth and staging in jobyard_yarn."))
            except Unreachable as silence:
                mend = f"Check {key} in jobyard_yarn, and that this host reaches Hadoop's web ports."
                findings.append(failed(check, str(silence).rstrip("."), mend))
        return findings


def _manager(services: Services, settings: YarnBlock) -> Finding:
    count = services.manager.node_count(settings.get("node_label"))
    answer = f"Hadoop {services.manager.version()} answers; {count} node{'s' * (count != 1)} for jobs"
    return ok("yarn", answer) if count else failed("yarn", answer, "Check node_label, and that NodeManagers run.")


def _hdfs(services: Services, settings: YarnBlock) -> Finding:
    hdfs = services.hdfs
    staging = PurePosixPath(settings.get("staging") or f"{hdfs.home()}/.jobyard")
    # A folder that is missing stays so. A submit would make it inside this one.
    existing = next(each for each in (staging, *staging.parents) if hdfs.exists(str(each)))
    trial = str(existing / f".jobyard-doctor-{os.urandom(8).hex()}")
    try:
        hdfs.write(trial, _CONTENT)
        content = hdfs.read(trial)
    finally:
        if hdfs.exists(trial):
            hdfs.delete(trial)
    if content != _CONTENT:
        return failed("hdfs", f"a file in {existing} came back changed", "Check that webhdfs leads to a NameNode.")
    return ok("hdfs", f"{staging} takes files")
