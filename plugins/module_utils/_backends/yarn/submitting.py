"""Putting a run into HDFS, and handing its application to the ResourceManager."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

from ..._job.errors import Unreachable
from ..._store import snapshots
from ..._store.store import Run
from ..base import Refused, Unavailable, Unclear
from . import application, environments, http_client, localising, staging
from .cluster import Cluster, Services
from .resource_manager import ApplicationReport
from .types import StagedRun, StagedSecrets
from .web import Denied, Silence, gist
from .wire import tokens
from .wire.protocol import Resource

ENDED_WHILE_STAGED = "The run was cancelled or given up while its files were being staged."
_SENDING_TIMEOUT = 30
_UNDECIDED = ("NEW", "NEW_SAVING", "SUBMITTED")
_LONGEST_SAVING = 1800


@contextlib.contextmanager
def before_sending() -> Iterator[None]:
    try:
        yield
    except Silence as silence:
        raise Unavailable(str(silence)) from None
    except Denied as denial:
        raise Refused(str(denial)) from None


def token_for_nodes(services: Services) -> str | None:
    """The ResourceManager renews it, and cancels it when the application has ended."""
    if not services.has_kerberos:
        return None
    site = services.configuration
    return services.hdfs.delegation_token(renewer=site.token_renewer(), service=site.token_service())


def deadline_of(token: str, stop_seconds: int) -> float:
    """When a job has to stop, so that its ranks can end and its log and outputs be saved while the token holds."""
    issued_at, ends_at = tokens.lifetime(tokens.from_url_text(token))
    return ends_at - stop_seconds - min(_LONGEST_SAVING, (ends_at - issued_at) / 4)


def stage(run: Run, cluster: Cluster, deadline: float | None) -> dict[str, Resource]:
    """Put into HDFS what the run needs. Returns what its master is to be started with."""
    intent, hdfs, folder = run.intent, cluster.hdfs, cluster.staging
    if run.has("staged"):  # An earlier try has not got as far as the ResourceManager.
        folder.clear_code()
    run.publish("staged", {})
    hdfs.make_private_folder(folder.folder)
    described = StagedRun(
        intent=intent,
        number=run.number,
        folder=folder.folder,
        file_system=cluster.configuration.file_system(),
        schedulers=cluster.configuration.schedulers(),
        webhdfs=cluster.webhdfs_for_nodes(),
        deadline=deadline,
        links=localising.stage(run, cluster),
        environments=environments.stage(run, cluster),
    )
    hdfs.write(folder.code(staging.INTENT), staging.as_json(described))
    hdfs.write(folder.code(staging.STARTER), application.starter(intent["python"]))
    _upload(cluster, staging.RUNTIME, Path(intent["runtime"]))
    if any(address.startswith("https:") for address in described["webhdfs"]):
        hdfs.write(folder.code(staging.AUTHORITIES), http_client.trusted_certificates().encode())
    resources = folder.resources(described["file_system"])
    if intent["snapshot"]:
        with snapshots.archive(run.job.store, intent["snapshot"], localising.passing_through(run)) as archive:
            _upload(cluster, staging.SNAPSHOT, archive)
    if "_attachment" in intent["spec"]:
        _upload(cluster, staging.ATTACHMENT, run.attachment)
    keys = run.gang_keys()
    if not keys:  # They go when the run ends.
        raise Unclear(ENDED_WHILE_STAGED)
    secrets = StagedSecrets(values=run.secrets(), gang_key=keys[0])
    hdfs.write(folder.code(staging.SECRETS), staging.as_json(secrets))
    return resources


def _upload(cluster: Cluster, name: str, path: Path) -> None:
    with path.open("rb") as file:
        cluster.hdfs.write(cluster.staging.code(name), file)


def send(services: Services, application_id: str, submission: dict[str, object]) -> ApplicationReport:
    """Return once the scheduler has had its say: it turns down an unknown queue only after the request is accepted."""
    deadline = time.monotonic() + _SENDING_TIMEOUT
    report, has_tried, trouble = None, False, "The ResourceManager has not taken the application."
    while time.monotonic() < deadline:
        try:
            report = services.manager.report(application_id) if has_tried else None
            has_tried = True
            if report is None:
                services.manager.submit({"application-id": application_id, **submission})
        except Denied as denial:
            raise Refused(str(denial)) from None
        except Silence as silence:
            trouble = str(silence)
            time.sleep(1)
        if report and report["state"] == "FAILED" and not report.get("amContainerLogs"):
            raise Refused(f"YARN says: {gist(report['diagnostics'])}.")
        if report and report["state"] not in _UNDECIDED:
            break
        time.sleep(0.05)
    if report is None:
        raise Unclear(trouble)
    return report


def try_queue(services: Services, application_id: str, name: str) -> ApplicationReport:
    """Only the scheduler knows its queues, their rules and who may use them, and it has no dry run."""
    try:
        return send(services, application_id, application.trial(name, services.settings))
    except Unclear as unclear:
        raise Unavailable(str(unclear)) from None
    finally:
        with contextlib.suppress(Unreachable):
            services.manager.kill(application_id)
