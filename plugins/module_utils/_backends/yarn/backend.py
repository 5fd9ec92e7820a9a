"""YARN, from any host that reaches its web interfaces. The nodes do not see the store, so HDFS stands between."""

from __future__ import annotations

import contextlib
import getpass
import os
import time
from collections.abc import Iterator
from pathlib import Path

from ..._job.errors import Unreachable
from ..._job.memory_sizes import Limits
from ..._job.typed import Declared
from ..._job.types import Claim, IntentChanges, Receipt, Site, Status, YarnBlock
from ..._store import files, job_dir, snapshots, unpacking
from ..._store.store import Attempt, Run
from ..base import Backend, Refused, Unavailable, Unclear, folder_of_host
from . import application, staging
from .cluster import Cluster
from .resource_manager import Offer
from .types import Application, StagedRun, StagedSecrets
from .watch import Watch
from .web import Denied, Silence, gist

_SENDING_TIMEOUT = 30
_UNDECIDED = ("NEW", "NEW_SAVING", "SUBMITTED")


class Yarn(Backend):
    passes_environment = False

    def __init__(self, site: Site, is_following: bool = False) -> None:
        super().__init__(site, is_following)
        if not is_following:  # A follower has the site as it was at the submit, and tickets move.
            os.environ.update(site["env"])

    def target_folder(self, host: str) -> str:
        return folder_of_host("yarn", host)

    def plan(self, run: Run) -> IntentChanges:
        given: YarnBlock = {**run.intent["site"]["yarn"], **run.intent["spec"].get("yarn", YarnBlock())}
        settings: YarnBlock = {"auth": "simple", "user": getpass.getuser(), **given}
        for key in ("resource_managers", "webhdfs"):
            if not settings.get(key):
                raise Refused(f"yarn.{key}: is required. Set it in the job, or in the inventory's jobyard_yarn.")
        spec, is_scratch = run.intent["spec"], not self.site.get("data")
        application.check_job(spec, is_scratch)
        planned: IntentChanges = {"yarn": settings, "is_scratch": is_scratch}
        if "chdir" in spec:  # A container has no home to resolve it against.
            planned["working_folder"] = str(job_dir.starting_folder(run.intent))
        nodes = spec.get("nodes", 1)
        planned.update(_all_nodes(run, settings) if nodes == "all" else {"nodes": nodes})
        return {**planned, "python": self.site.get("python") or "python3"}

    def memory_limits(self, run: Run) -> Limits:
        with _before_sending():
            manager = Cluster(run).manager
            unit = manager.configuration().get("yarn.scheduler.minimum-allocation-mb", "1")
            return Limits(manager.offer().memory_mb, max(1, int(unit)))

    def request(self, run: Run) -> dict[str, object]:
        cluster, demand = Cluster(run), application.demand_of(run)
        with _before_sending():
            _fitting_offer(run, cluster)
            folder = cluster.staging.folder
        containers = {"count": run.intent["nodes"], **demand._asdict()}
        return {"application": application.submission(run.intent, {}, None), "containers": containers, "hdfs": folder}

    def check_submit(self, run: Run, secrets: dict[str, str]) -> None:
        cluster = Cluster(run)
        with _before_sending():
            offer = _fitting_offer(run, cluster)
            run.publish("staged", {})
            cluster.hdfs.make_private_folder(cluster.staging.folder)
        if any(other.intent["yarn"] == run.intent["yarn"] and other.has("receipt") for other in run.ahead()):
            return
        # Only the scheduler knows its queues, their rules and who may use them, and it has no dry run.
        try:
            _send(cluster, {"application-id": offer.id, **application.trial(run.intent)})
        except Unclear as unclear:
            raise Unavailable(str(unclear)) from None
        finally:
            with contextlib.suppress(Unreachable, Denied):
                cluster.manager.kill(offer.id)

    def submit(self, run: Run) -> Receipt:
        cluster = Cluster(run)
        with _before_sending():
            offer = _fitting_offer(run, cluster)
            submission = {"application-id": offer.id, **_stage(run, cluster)}
        run.forget_secrets()
        if not run.publish("application", Application(id=offer.id, folder=cluster.staging.folder)):
            raise Unclear("The run was cancelled or given up while its files were being staged.")
        _send(cluster, submission)
        return {"native_id": offer.id}

    def find(self, run: Run) -> Receipt | None:
        application_id = _application_id(run)
        return {"native_id": application_id} if application_id and Cluster(run).manager.report(application_id) else None

    def poll(self, runs: list[Run]) -> list[Status | None]:
        return [Watch(run, self.is_following).status() for run in runs]

    def cancel(self, run: Run, force: bool) -> None:
        application_id, cluster = _application_id(run), Cluster(run)
        if not application_id:
            return
        # A master that runs sees the marker, and gives the ranks their time to stop. YARN would give them none.
        try:
            cluster.staging.publish("cancel", run.cancellation() or Declared())
            is_told = (cluster.manager.report(application_id) or {}).get("state") != "ACCEPTED"
        except Unreachable:
            is_told = False
        if force or not is_told:
            with contextlib.suppress(Unreachable):
                cluster.manager.kill(application_id)
        if force:
            cluster.staging.clear_code()

    def take_claim(self, run: Run) -> Claim:
        run.publish("application", Application())  # If this is first, nothing has been sent, and nothing will be.
        application_id, cluster, first = _application_id(run), Cluster(run), run.attempt(1)
        if not first.has("claim"):
            first.publish("claim", cluster.staging.publish(staging.claim_of(1), Claim()) if application_id else Claim())
        claim = first.read("claim") or {}
        if not claim and run.has("staged"):
            with contextlib.suppress(Unreachable):
                cluster.staging.delete()  # A master that still comes finds no secrets, and so no key for its gang.
        if not claim and application_id:
            with contextlib.suppress(Unreachable):
                cluster.manager.kill(application_id)
        # A claim that came with a master's ledger names no application, and is a supervisor's all the same.
        return {"receipt": {"native_id": application_id}, **claim} if claim and application_id else claim

    def read_log(self, run: Run, attempt: Attempt, offset: int, limit: int) -> bytes:
        if not attempt.read("claim"):
            return b""
        cluster = Cluster(run.whole)
        path = cluster.staging.of(run).log(attempt.number)
        length = min(limit, (cluster.hdfs.size(path) or 0) - offset)
        data = cluster.hdfs.read(path, offset=offset, length=length) if length > 0 else b""
        return data[: data.rfind(b"\n") + 1]

    def gather_outputs(self, run: Run) -> Path:
        if not run.intent["is_scratch"]:
            return super().gather_outputs(run)
        ended = [attempt for attempt in run.attempts() if attempt.has("outcome")]
        for attempt in reversed(ended):
            folder = attempt.path / "outputs"
            if attempt.has("gathered") or _gather(Cluster(run.whole).staging.of(run), attempt.number, folder):
                attempt.publish("gathered", {})
                return folder
        return run.path / "outputs"

    def discard(self, run: Run) -> None:
        if run.has("staged"):
            Cluster(run).staging.delete()


def _application_id(run: Run) -> str | None:
    return (run.read("application", Application) or {}).get("id")


@contextlib.contextmanager
def _before_sending() -> Iterator[None]:
    try:
        yield
    except Silence as silence:
        raise Unavailable(str(silence)) from None
    except Denied as denial:
        raise Refused(str(denial)) from None


def _all_nodes(run: Run, settings: YarnBlock) -> IntentChanges:
    try:
        with _before_sending():
            count = Cluster(run, settings).manager.node_count(settings.get("node_label"))
    except Unavailable as error:
        return {"nodes": 1, "unavailable": str(error)}
    if not count:
        raise Refused("nodes: no NodeManager that the job may use is running, so all of them are none.")
    return {"nodes": count}


def _fitting_offer(run: Run, cluster: Cluster) -> Offer:
    offer = cluster.manager.offer()
    application.check_fit(application.demand_of(run), offer)
    return offer


def _stage(run: Run, cluster: Cluster) -> dict[str, object]:
    """Put into HDFS what the run needs, and return the submission that starts it from there."""
    intent, hdfs, folder = run.intent, cluster.hdfs, cluster.staging
    site = application.Configuration(cluster.manager.configuration(), intent["yarn"]["resource_managers"][0])
    token = hdfs.delegation_token(site.token_renewer(), site.token_service()) if cluster.has_kerberos else None
    if not intent["is_scratch"]:
        job_dir.mark_of(intent).touch()
    run.publish("staged", {})
    hdfs.make_private_folder(folder.folder)
    described = StagedRun(
        intent=intent,
        number=run.number,
        folder=folder.folder,
        file_system=site.file_system,
        schedulers=site.schedulers(),
    )
    hdfs.write(folder.code(staging.INTENT), staging.as_json(described))
    hdfs.write(folder.code(staging.STARTER), application.starter(intent["python"]))
    _upload(cluster, staging.RUNTIME, Path(intent["runtime"]))
    resources = folder.resources(site.file_system)  # The master needs no more than these.
    if intent["snapshot"]:
        with snapshots.archive(run.job.store, intent["snapshot"]) as archive:
            _upload(cluster, staging.SNAPSHOT, archive)
    secrets = StagedSecrets(values=run.secrets(), gang_key=run.gang_keys()[0])
    hdfs.write(folder.code(staging.SECRETS), staging.as_json(secrets))
    return application.submission(intent, resources, token)


def _upload(cluster: Cluster, name: str, path: Path) -> None:
    with path.open("rb") as file:
        cluster.hdfs.write(cluster.staging.code(name), file)


def _send(cluster: Cluster, submission: dict[str, object]) -> None:
    """Return once the scheduler has had its say: it turns down an unknown queue only after the request is accepted."""
    application_id, deadline = str(submission["application-id"]), time.monotonic() + _SENDING_TIMEOUT
    report, has_tried, trouble = None, False, "The ResourceManager has not taken the application."
    while time.monotonic() < deadline:
        try:
            report = cluster.manager.report(application_id) if has_tried else None
            has_tried = True
            if report is None:
                cluster.manager.submit(submission)
        except Denied as denial:
            raise Refused(str(denial)) from None
        except Silence as silence:
            trouble = str(silence)
            time.sleep(1)
        if report and report["state"] == "FAILED" and not report.get("amContainerLogs"):
            raise Refused(f"YARN says: {gist(report['diagnostics'])}.")
        if report and report["state"] not in _UNDECIDED:
            return
        time.sleep(0.05)
    if report is None:
        raise Unclear(trouble)


def _gather(source: staging.Staging, attempt: int, folder: Path) -> bool:
    nodes = source.nodes_with_outputs(attempt)
    folder.mkdir(exist_ok=True)
    for node in sorted(nodes):
        with files.draft_beside(folder) as archive:
            with archive.open("wb") as file:
                source.hdfs.download(source.outputs(attempt, node), file.write)
            unpacking.merge_outputs(archive, folder.resolve(), f"node{node}")
    return bool(nodes)
