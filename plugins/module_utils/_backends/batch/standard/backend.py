"""Planning, sending and cancelling a run, for any StandardDialect."""

from __future__ import annotations

import contextlib
import shlex

from ...._job.batch_script import script_of
from ...._job.memory_sizes import Limits
from ...._job.types import IntentChanges, Receipt, SchedulerRequest, Spec
from ...._store import job_dir
from ...._store.store import Run, Task
from ...base import Refused, Unavailable, Unclear
from .. import kept_login
from ..backend import BatchBackend, all_ids, make_folders
from ..commands import Silence
from ..queue import tag_of
from .dialect import StandardDialect, batch_script, submit_folder


class StandardBackend(BatchBackend):
    dialect: type[StandardDialect]
    _commands: StandardDialect

    def needs_holding(self, run: Run) -> bool:
        return "chdir" in run.intent["spec"] and not submit_folder(run).is_dir()

    def plan(self, run: Run) -> IntentChanges:
        commands = self._without_secrets(run) if run.intent["spec"].get("secrets") else self._commands
        try:
            request = commands.request_for(run.intent["spec"])
            self._verdict(run, request)
        except (Silence, Unavailable, Unclear) as error:
            return {"unavailable": str(error)}
        planned: IntentChanges = {"scheduler_request": request, "nodes": request["nodes"]}
        if "folder" in request:
            planned["working_folder"] = str(submit_folder(run) / request["folder"])
        if run.matrix:
            return {**planned, "array_size": max(1, len(run.intent["tasks"])), "first_slot": self.dialect.first_slot}
        return {**planned, "tasks": request.get("tasks", []), "task_variable": self.dialect.task_variable}

    def _verdict(self, run: Run, request: SchedulerRequest) -> str:
        try:
            return self._without_secrets(run).verdict(request)
        except (Silence, Unclear) as error:
            raise Unavailable(f"{self.dialect.label} gave no verdict on the job: {error}") from None

    def _without_secrets(self, run: Run) -> StandardDialect:
        return self.dialect(self.site, run.intent["spec"].get("secrets", ()))

    def memory_limits(self, run: Run) -> Limits:
        raise Refused(f"resources.memory: auto does not work under {self.dialect.label}. Give a size.")

    def request(self, run: Run) -> dict[str, object]:
        argv, stdin = self._commands.submission(run, self._ids_ahead(run), is_first=True)
        verdict = self._verdict(run, run.intent["scheduler_request"])
        return {"command": shlex.join(argv), "script": stdin or self._script(run), "verdict": verdict}

    def check_submit(self, run: Run, secrets: dict[str, str]) -> None:
        if not (run.intent.get("is_unsettled") and self.needs_holding(run)):
            self._commands.submission(run, [], is_first=True)  # For what it refuses.
            self._make_folders(run)

    def _make_folders(self, run: Run) -> None:
        start = job_dir.starting_folder(run.intent)
        make_folders([start, *(start / name for name in run.intent["scheduler_request"].get("log_folders", ()))])

    def _script(self, run: Run) -> str:
        intent, libraries = run.intent, self._commands.environment.get("LD_LIBRARY_PATH")
        supervise = [intent["python"], "-IS", intent["runtime"], intent["backend"], str(run.path)]
        lines = [
            "#!/bin/sh",
            f"exec 3>&2 2>>{shlex.quote(str(run.supervisor_log))}",
            # Python itself may need it. The supervisor reads the rest of the submit's environment from the store.
            *([f"export LD_LIBRARY_PATH={shlex.quote(libraries)}"] if libraries else []),
            f'exec {shlex.join(supervise)} "$@"',
        ]
        return "".join(f"{line}\n" for line in lines)

    def submit(self, run: Run) -> Receipt:
        spec, commands = run.intent["spec"], self._without_secrets(run)
        # The tasks of an array would unpack under each other's feet, and a sweep's script has one folder for all.
        if script_of(spec) and (run.has_tasks or run.intent.get("working_folder")):
            job_dir.fill_unless_in_use(run)
        self._make_folders(run)
        # No scheduler but Slurm carries every value whole, and in private.
        given = run.intent["scheduler_request"].get("variables", ())
        kept_login.keep(run, {name: value for name, value in commands.environment.items() if name not in given})
        for path, text in ((batch_script(run), self._script(run)), (run.path / "script", script_of(spec))):
            if text:
                path.write_bytes(text.encode(errors="surrogateescape"))
                path.chmod(0o700)
        try:
            ahead = self._ids_ahead(run) if self.can_wait else []
        except Silence as silence:
            raise Unavailable(str(silence)) from None
        try:
            return commands.send(run, ahead, is_first=True)
        except Unclear as unclear:
            return self._search(lambda: self.find(run), unclear)

    def find(self, run: Run) -> Receipt | None:
        own = (job for job in self._commands.listing(None).values() if tag_of(run) in job.comment)
        return next((Receipt(native_id=job.id.partition("_")[0], cluster=None) for job in own), None)

    def cancel(self, run: Run, force: bool) -> None:
        self._cancel(run, all_ids(run), force)

    def cancel_points(self, run: Run, points: list[Task]) -> None:
        self._cancel(run, {each for point in points for each in point.native_ids()}, force=False)

    def _cancel(self, run: Run, ids: set[str], force: bool) -> None:
        if force or self._commands.cancel_gives_grace(run):
            self._commands.cancel(sorted(ids), None)
        elif ids:
            with contextlib.suppress(Silence):
                listing = self._commands.listing(None, timeout=5).values()
                own = [job for job in listing if job.id in ids or job.id.partition("_")[0] in ids]
                self._commands.cancel([job.id for job in own if job.is_live and job.state != "RUNNING"], None)

    def amend(self, run: Run, spec: Spec) -> str:
        self._commands.check_new_limits(run, spec)
        return ""
