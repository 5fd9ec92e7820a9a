"""YARN, from any host that reaches its web interfaces. The nodes do not see the store, so HDFS stands between."""

from __future__ import annotations

import contextlib
import getpass
import os
import time
from pathlib import Path

from ..._job.errors import Unreachable
from ..._job.matrix import is_sweep
from ..._job.memory_sizes import Limits
from ..._job.typed import Declared
from ..._job.types import Claim, IntentChanges, Receipt, Site, Spec, Status, YarnBlock
from ..._job.units import seconds
from ..._store import files, job_dir, unpacking
from ..._store.store import Attempt, Run, Task
from ..base import Backend, Refused, Unavailable, Unclear, folder_of_host
from . import application, call_token, environments, localising, pieces, shared_folder, staging, submitting
from .cluster import Cluster, settings_of
from .resource_manager import Offer
from .submitting import before_sending
from .types import Application, CancelledPoints
from .watch import Watch


class Yarn(Backend):
    passes_environment = False
    needs_end_watcher = True

    def __init__(self, site: Site, is_following: bool = False) -> None:
        super().__init__(site, is_following)
        if not is_following:  # A follower has the site as it was at the submit, and tickets move.
            os.environ.update(site["env"])

    def target_folder(self, host: str) -> str:
        return folder_of_host("yarn", host)

    def close(self) -> None:
        call_token.cancel_all()

    def plan(self, run: Run) -> IntentChanges:
        spec, is_scratch = run.intent["spec"], not self.site.get("data")
        settings = settings_of(run.intent["site"], spec.get("yarn", YarnBlock()), run.intent["target"])
        for key in ("resource_managers", "webhdfs"):
            if not settings.get(key):
                raise Refused(
                    f"yarn.{key}: is required, since no HADOOP_CONF_DIR on the target has Hadoop's addresses. "
                    "Export that in the login profile, or set the key in the job or in the inventory's jobyard_yarn."
                )
        application.check_job(spec, is_scratch)
        localising.check_names(run)
        nodes, cluster = spec.get("nodes", 1), Cluster(run, settings)
        planned: IntentChanges = {"yarn": settings, "is_scratch": is_scratch, "nodes": 1}
        if "chdir" in spec:  # A container has no home to resolve it against.
            planned["working_folder"] = str(job_dir.starting_folder(run.intent))
        try:
            with before_sending():
                planned["nodes"] = _all_nodes(cluster) if nodes == "all" else nodes
                if not is_scratch and not cluster.runs_containers_as(getpass.getuser()):
                    shared_folder.check_way(Path(run.intent["data_root"]))
                    planned["is_job_dir_open"] = True
        except Unavailable as error:
            planned["unavailable"] = str(error)
        return {**planned, "python": self.site.get("python") or "python3"}

    def memory_limits(self, run: Run) -> Limits:
        cluster = Cluster(run)
        with before_sending():
            return Limits(cluster.offer().memory_mb, cluster.configuration.memory_unit())

    def warnings(self, run: Run) -> list[str]:
        warnings = []
        deadline = (run.read("application", Application) or {}).get("deadline")
        if deadline and _may_run_until(run.intent["spec"], deadline):
            moment = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(deadline))
            warnings.append(
                f"The job's HDFS token cannot be renewed for ever, so the job has a time limit at {moment}. "
                "Time in the queue counts. A job that is run again gets a new token."
            )
        if run.intent.get("is_job_dir_open"):
            warnings.append(
                "jobyard_data: YARN runs containers under another account, "
                "so JOB_DIR is open to anyone who learns its path, and to other users' containers."
            )
        return warnings

    def request(self, run: Run) -> dict[str, object]:
        cluster, demand = Cluster(run), application.demand_of(run)
        with before_sending():
            _fitting_offer(run, cluster)
            folder = cluster.staging.folder
            localising.check_sources(run, cluster)
        containers = {"count": run.intent["nodes"], **demand._asdict()}
        return {"application": application.submission(run.intent, {}, None), "containers": containers, "hdfs": folder}

    def check_submit(self, run: Run, secrets: dict[str, str]) -> None:
        cluster = Cluster(run)
        with before_sending():
            offer = _fitting_offer(run, cluster)
            run.publish("staged", {})
            cluster.hdfs.make_private_folder(cluster.staging.folder)
        if not any(other.intent["yarn"] == run.intent["yarn"] and other.has("receipt") for other in run.ahead()):
            queue = submitting.try_queue(cluster, offer.id, run.intent["name"])["queue"]
            with before_sending():
                application.check_fit(application.demand_of(run), cluster.within_queue(offer, queue))

    def submit(self, run: Run) -> Receipt:
        intent, cluster = run.intent, Cluster(run)
        if not intent["is_scratch"]:
            job_dir.mark_of(intent).touch()
        if intent.get("is_job_dir_open"):
            shared_folder.open_way(intent)
            shared_folder.open_own_files(Path(intent["job_dir"]))
        with before_sending():
            offer = _fitting_offer(run, cluster)
            noted = Application(id=offer.id, folder=cluster.staging.folder)
            token = submitting.token_for_nodes(cluster)
        with contextlib.ExitStack() as on_failure:
            if token:
                on_failure.callback(cluster.hdfs.cancel_token, token)
                noted["deadline"] = submitting.deadline_of(token, intent["site"]["timeouts"]["stop"])
            with before_sending():
                resources = submitting.stage(run, cluster, noted.get("deadline"))
            run.forget_secrets()
            if not run.publish("application", noted):
                raise Unclear(submitting.ENDED_WHILE_STAGED)
            on_failure.pop_all()
        submitting.send(cluster, offer.id, application.submission(intent, resources, token))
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

    def cancel_points(self, run: Run, points: list[Task]) -> None:
        part = f"{staging.CANCELLED_POINTS}{os.urandom(8).hex()}"
        Cluster(run).staging.publish(part, CancelledPoints(indices=[point.index for point in points]))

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
        data = pieces.read(cluster.hdfs, path, offset, limit)
        return data[: data.rfind(b"\n") + 1]

    def log_size(self, run: Run, attempt: Attempt) -> int:
        if not attempt.read("claim"):
            return 0
        cluster = Cluster(run.whole)
        return pieces.size(cluster.hdfs, cluster.staging.of(run).log(attempt.number))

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
            cluster = Cluster(run)
            environments.discard(run, cluster)
            cluster.staging.delete()


def _application_id(run: Run) -> str | None:
    return (run.read("application", Application) or {}).get("id")


def _all_nodes(cluster: Cluster) -> int:
    count = cluster.manager.node_count(cluster.settings.get("node_label"))
    if not count:
        raise Refused("nodes: no NodeManager that the job may use is running, so all of them are none.")
    return count


def _fitting_offer(run: Run, cluster: Cluster) -> Offer:
    offer = cluster.offer()
    application.check_fit(application.demand_of(run), offer)
    return offer


def _may_run_until(spec: Spec, deadline: float) -> bool:
    """Half of the time is allowed for the queue."""
    if "time" not in spec or is_sweep(spec) or any(spec.get("retry", {}).values()):
        return True
    return seconds(spec["time"]) > (deadline - time.time()) / 2


def _gather(source: staging.Staging, attempt: int, folder: Path) -> bool:
    nodes = source.nodes_with_outputs(attempt)
    folder.mkdir(exist_ok=True)
    for node in sorted(nodes):
        with files.draft_beside(folder) as archive:
            with archive.open("wb") as file:
                source.hdfs.download(source.outputs(attempt, node), file.write)
            unpacking.merge_outputs(archive, folder.resolve(), f"node{node}")
    return bool(nodes)
