"""Slurm, as seen from a login node that shares its file system with the nodes."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from pathlib import Path

from ..._job.batch_script import script_of
from ..._job.memory import AUTO
from ..._job.memory_sizes import Limits
from ..._job.messages import Request
from ..._job.types import IntentChanges, Receipt, Site, Spec
from ..._machine import login
from ..._store import after, job_dir
from ..._store.store import Attempt, Run, Store, Task, target_path
from ..base import Launcher, Refused, Unavailable, Unclear
from ..batch.backend import BatchBackend, all_ids, first_ids, make_folders
from ..batch.commands import Silence
from ..batch.queue import cluster_of, tag_of
from . import arrays, feeding, limits, refusals, settings, time_limits, translation, trial
from .batch import Batch
from .commands import Commands, on_cluster, users_settings
from .dialect import SlurmDialect
from .feeding import Feeder
from .options import Options, array_indices, count
from .polling import FeedingPolling
from .queue import squeue


class Slurm(BatchBackend):
    can_wait = True
    dialect = SlurmDialect
    polling = FeedingPolling
    _commands: SlurmDialect

    def __init__(self, site: Site, is_following: bool = False) -> None:
        super().__init__(site, is_following)
        self._vetting = limits.Vetting(self._commands)

    def after_login(self, store: Store, request: Request) -> None:
        # Stored, since later attempts are queued from inside a job.
        request["site"]["slurm_settings"] = users_settings(login.variables())
        super().after_login(store, request)

    def can_wait_for(self, others: list[Run]) -> bool:
        # Nothing can depend on jobs that are yet to be sent, and it would take the room that they need.
        return not any(other.is_fed or (other.has("holder") and not other.has("receipt")) for other in others)

    def needs_holding(self, run: Run) -> bool:
        # sbatch has to start in the folder, and tells a script where a link led at that moment.
        spec, folder = run.intent["spec"], Batch(run).submit_folder()
        return "chdir" in spec and (not folder.is_dir() or (bool(script_of(spec)) and folder.resolve() != folder))

    def plan(self, run: Run) -> IntentChanges:
        spec, site = run.intent["spec"], run.intent["site"]
        if "ignore-pbs" not in Batch(run).options:
            run.intent["translated_options"] = translation.translated_options(self._commands, script_of(spec))
        batch = Batch(run)
        refusals.check(run, batch, self._commands)
        options, cluster = batch.options, str(batch.options.get("clusters", ""))
        configuration = settings.configuration(self._commands, cluster)
        stop = max(site["timeouts"]["stop"], settings.kill_wait(configuration))
        planned: IntentChanges = {
            "nodes": self._partition_size(options) if spec.get("nodes") == "all" else count(options, "nodes"),
            "working_folder": str(batch.working_folder()),
            "script_folder": _script_folder(run),
            "site": {**site, "timeouts": {**site["timeouts"], "stop": stop}},
            "signals_whole_steps": settings.signals_whole_steps(configuration),
            "with_grace_time": settings.with_grace_time(self._commands, cluster, configuration),
        }
        if run.matrix:
            return {**planned, "array_size": arrays.largest_array(configuration)}
        return {**planned, "tasks": array_indices(str(options["array"])) if "array" in options else []}

    def memory_limits(self, run: Run) -> Limits:
        options = Batch(run).options
        if options.get("mem") != AUTO:
            raise Refused("resources.memory: auto does not go with mem, mem_per_cpu or mem_per_gpu in the slurm block.")
        try:
            return Limits(limits.most_memory(self._commands, options))
        except Silence as silence:
            raise Unavailable(str(silence)) from None

    def _partition_size(self, options: Options) -> int:
        cluster, wanted = str(options.get("clusters", "")), str(options.get("partition", "")).split(",")[0]
        output = self._commands.ask("sinfo", "--noheader", "--all", "--Node", "--format=%P %N %t", *on_cluster(cluster))
        rows = [row for row in map(str.split, output.splitlines()) if len(row) == 3]
        chosen = [row for row in rows if (row[0].rstrip("*") == wanted if wanted else row[0].endswith("*"))]
        usable = {node for _, node, state in chosen if not state.startswith(("down", "drain", "drng", "fail", "inval"))}
        if not usable:
            raise Refused(f"nodes: partition {wanted or '(default)'} has no usable nodes, so all of them are none.")
        return len(usable)

    def request(self, run: Run) -> dict[str, object]:
        batch = Batch(run)
        arguments = batch.first_arguments(self._ids_ahead(run))
        answer = self._commands.run(["sbatch", "--test-only", *arguments], script=batch.script())
        limit = feeding.limit_in(self._commands.failure(answer)) if answer.exit_code != 0 else None
        remark = ""
        if limit and run.matrix:
            arguments = batch.piece_arguments(range(1), self._ids_ahead(run))
            answer = self._commands.run(["sbatch", "--test-only", *arguments], script=batch.script())
            remark = f"It is over {limit}, so its points would go out in pieces, as the queue drains."
        if answer.exit_code != 0:
            failure = self._commands.failure(answer)
            if not feeding.limit_in(failure) or self.can_wait_for([*after.awaited(run), *run.ahead()]):
                raise refusals.with_advice(failure, run)
            remark = "It would be sent once the runs before it have ended, and have made room."
        verdict = "\n".join(filter(None, [answer.words, self._over_limits(run, batch, answer.words), remark]))
        script = batch.script().encode(errors="replace").decode()
        return {"command": shlex.join(["sbatch", *arguments]), "script": script, "verdict": verdict}

    def check_submit(self, run: Run, secrets: dict[str, str]) -> None:
        batch = Batch(run)
        if not (run.intent.get("is_unsettled") and self.needs_holding(run)):
            make_folders([batch.working_folder(), *batch.log_folders()])
        arguments = batch.first_arguments([])
        answer = self._commands.run(["sbatch", "--test-only", *arguments], script=batch.script())
        if answer.exit_code != 0:
            failure = self._commands.failure(answer)
            if isinstance(failure, Unclear):
                raise Unavailable(f"Slurm gave no verdict on the job: {answer.words}")
            if not feeding.limit_in(failure):  # The end of the runs ahead makes room.
                raise failure
        partition = re.search(r"in partition (\S+)", answer.words)
        chosen = partition[1] if partition else str(batch.options.get("partition", ""))
        why = limits.why_never(self._commands, batch.options, chosen, run.intent["nodes"]) if chosen else None
        why = why or trial.why_hopeless(run, Commands(self.site, run.intent["spec"].get("secrets", ())))
        if why:
            raise Refused(f"Slurm would take the job, but {why}.")

    def _over_limits(self, run: Run, batch: Batch, verdict: str) -> str | None:
        partition = re.search(r"in partition (\S+)", verdict)
        if not partition:
            return None
        cluster, limit = (
            str(batch.options.get("clusters", "")),
            batch.options.get("time-min", batch.options.get("time")),
        )
        over = limits.exceeded(self._commands, cluster, partition[1], str(limit), run.intent["nodes"])
        allowed = " and ".join(over.values())
        return f"But partition {partition[1]} allows {allowed} at most, so it may never start." if over else None

    def submit(self, run: Run) -> Receipt:
        batch, spec = Batch(run), run.intent["spec"]
        # The tasks of an array would unpack under each other's feet, and a sweep's script has one folder for all.
        if (run.has_tasks and (not run.matrix or script_of(spec))) or "chdir" in batch.options:
            job_dir.fill_unless_in_use(run)
        make_folders([batch.working_folder(), *batch.log_folders()])
        for name, text in (("batch.sh", batch.script()), ("script", script_of(spec))):
            if text:
                (run.path / name).write_bytes(text.encode(errors="surrogateescape"))
                (run.path / name).chmod(0o700)
        try:
            receipt = self._send(run, batch)
        except Refused as refusal:
            limit = feeding.limit_in(refusal)
            if limit and run.has("holder"):
                raise Unavailable(f"waiting for room in Slurm's queue ({limit})") from None
            raise refusals.with_advice(refusal, run) from None
        self._check_it_can_start(run, batch, receipt)
        return receipt

    def _send(self, run: Run, batch: Batch) -> Receipt:
        ahead, commands = self._ids_ahead(run), Commands(self.site, run.intent["spec"].get("secrets", ()))

        def sbatch(arguments: list[str], array: int = 0) -> Receipt:
            try:
                with batch.script_arguments(array) as script:
                    return commands.sbatch([*arguments, *script], batch.submit_folder())
            except Unclear as unclear:
                return self._search(lambda: self.find(run) if run.is_fed else self._find_array(run, array), unclear)

        def send(array: int, behind: list[str]) -> Receipt:
            return sbatch(batch.first_arguments([*ahead, *behind], array), array)

        if not run.is_fed:
            try:
                return arrays.submit_all(run, self._commands, send) if batch.array_count > 1 else send(0, [])
            except Refused as refusal:
                limit = feeding.limit_in(refusal)
                if not limit or not run.matrix:
                    raise
                feeding.prepare(run, limit)
        return Feeder(run, commands).begin(ahead, sbatch)

    def warnings(self, run: Run) -> list[str]:
        first = run.pieces.holding(0) if run.is_fed else None
        if not first or first.end > 1 or run.intent["spec"].get("parallel") == 1 or after.awaited(run) or run.ahead():
            return []
        return [
            f"matrix: {Feeder(run, self._commands).limit} leaves room for one point only. Until there is more, "
            "the others go out only while `jobyard wait` runs, or when `jobyard status` does."
        ]

    def _check_it_can_start(self, run: Run, batch: Batch, receipt: Receipt) -> None:
        with contextlib.suppress(Silence):
            job = self._vetting.doubtful(run, batch.options, receipt)
            why = job and limits.why_hopeless(run, job)
            if why:
                self._commands.scancel(first_ids(run) or [receipt["native_id"]], receipt["cluster"])
                raise Refused(f"Slurm took the job, but {why}. It has been taken back.")
            if job and not run.attempts():
                run.note_waiting(self._commands.waiting(job)["message"])

    def find(self, run: Run) -> Receipt | None:
        if run.is_fed:
            return Feeder(run, self._commands).find()
        return arrays.complete(run, self._commands) if Batch(run).array_count > 1 else self._find_array(run, 0)

    def _find_array(self, run: Run, array: int) -> Receipt | None:
        clusters = str(Batch(run).options.get("clusters", ""))
        for cluster in clusters.split(","):
            for job in squeue(self._commands, cluster).values():
                # A refusal can leave such an entry, with our comment.
                if tag_of(run, array) in job.comment and (job.state, job.reason) != ("FAILED", "BadConstraints"):
                    return {"native_id": job.id.partition("_")[0], "cluster": cluster or None}
        return None

    def cancel(self, run: Run, force: bool) -> None:
        ids, cluster = all_ids(run), cluster_of(run)
        if run.is_fed:  # It may have had very many pieces.
            with contextlib.suppress(Silence):
                listing = squeue(self._commands, cluster, timeout=5).values()
                ids |= {job.id.partition("_")[0] for job in listing if job.is_live and tag_of(run) in job.comment}
        self._commands.scancel(sorted(ids), cluster)

    def cancel_points(self, run: Run, points: list[Task]) -> None:
        self._commands.scancel([each for point in points for each in point.native_ids()], cluster_of(run))

    def amend(self, run: Run, spec: Spec) -> str:
        return time_limits.change(run, spec, self._commands, self.live_ids([run]))

    def launcher(self, run: Run, attempt: Attempt, node: int, needs_devices: bool) -> Launcher:
        from . import guests  # Every other call would pay for its imports.

        commands = Commands(self.site, run.intent["spec"].get("secrets", ()))
        return guests.launcher(run, attempt, node, needs_devices, commands)


def _script_folder(run: Run) -> str | None:
    """Where a script's neighbours are on the target."""
    spec = run.intent["spec"]
    if not script_of(spec):
        return None
    place = spec.get("_script", {})
    if "shipped_in" in place:
        return str(Path(run.intent["job_dir"], place["shipped_in"]))
    folders = [target_path(spec["chdir"]) / Path(spec["slurm"]["script"]).parent] if "chdir" in spec else []
    folders += [Path(place["folder"])] if place else []
    beside = (folder for folder in folders if os.path.isfile(folder / Path(spec["slurm"]["script"]).name))
    return str(next(beside, Batch(run).submit_folder()))
