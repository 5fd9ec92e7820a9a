"""Whether the ResourceManager answers, HDFS takes a run's files, and a submit's other steps go through."""

from __future__ import annotations

import os

from ..._doctor.checks import BackendChecks
from ..._doctor.findings import failed, ok, refused, warning
from ..._job.errors import InvalidJob, Unreachable
from ..._job.messages import Finding
from ..._job.types import Site, Spec, YarnBlock
from . import application, call_token, endings, submitting
from .cluster import Services, settings_of
from .web import Denied

_CONTENT = b"jobyard doctor\n"
_HOST = "the target"


class YarnChecks(BackendChecks):
    nodes_share_folders = False

    def examine(self, site: Site, trial: Spec, secrets: dict[str, str]) -> list[Finding]:
        os.environ.update(site["env"])
        try:
            settings: YarnBlock = {"resource_managers": [], "webhdfs": [], **settings_of(site, {}, _HOST)}
        except InvalidJob as refusal:
            return [refused("yarn", refusal)]
        services, findings = Services(settings, site, _HOST), []
        for check, key, find in (("yarn", "resource_managers", _manager), ("hdfs", "webhdfs", _hdfs)):
            try:
                if settings.get(key):
                    findings.append(find(services))
                else:
                    mend = "Export HADOOP_CONF_DIR in the login profile, or set it in jobyard_yarn or in jobs."
                    findings.append(warning(check, f"the inventory gives no {key}", mend))
            except Denied as denial:
                findings.append(failed(check, str(denial).rstrip("."), "Check user, auth and staging in jobyard_yarn."))
            except Unreachable as silence:
                mend = f"Check {key} in jobyard_yarn, and that this host reaches Hadoop's web ports."
                findings.append(failed(check, str(silence).rstrip("."), mend))
        call_token.cancel_all()
        if all(finding["status"] == "ok" for finding in findings):
            findings.append(_submit(services, trial))
        return findings


def _manager(services: Services) -> Finding:
    count = services.manager.node_count(services.settings.get("node_label"))
    answer = f"Hadoop {services.manager.version()} answers; {count} node{'s' * (count != 1)} for jobs"
    return ok("yarn", answer) if count else failed("yarn", answer, "Check node_label, and that NodeManagers run.")


def _hdfs(services: Services) -> Finding:
    hdfs, staging = services.hdfs, services.staging_root()
    # A folder that is missing stays so. A submit would make it inside this one.
    existing, _ = hdfs.nearest(staging or "/")
    trial = f"{existing.rstrip('/')}/.jobyard-doctor-{os.urandom(8).hex()}"
    hdfs.write(trial, _CONTENT)
    try:
        content = hdfs.read(trial)
    finally:
        hdfs.delete(trial)
    if content != _CONTENT:
        return failed("hdfs", f"a file in {existing} came back changed", "Check that webhdfs leads to a NameNode.")
    return ok("hdfs", f"{staging} takes files")


def _submit(services: Services, trial: Spec) -> Finding:
    """All of a submit but its files, with an application that starts nothing."""
    try:
        with submitting.before_sending():
            services.configuration.file_system()
            services.webhdfs_for_nodes()
            offer = services.offer()
            token = submitting.token_for_nodes(services)
        if token:
            services.hdfs.cancel_token(token)
        report = submitting.try_queue(services, offer.id, trial["name"])
        offer = services.within_queue(offer, report["queue"])
    except (InvalidJob, Unreachable) as refusal:
        return refused("submit", refusal)
    if report.get("user") == endings.ANONYMOUS != services.settings["user"]:
        return failed("submit", endings.ANONYMOUS_CAUSE, f"{endings.ANONYMOUS_MEND}.")
    message = f"the queue {report['queue']} takes containers of up to {offer.memory_mb}M and {offer.vcores} cores"
    if offer.memory_mb < application.DEFAULT_MEMORY_MB:
        return warning("submit", message, "Give each job a resources.memory within that, since the default is more.")
    return ok("submit", message)
