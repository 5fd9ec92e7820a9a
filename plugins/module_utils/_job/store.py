"""The record store on a target. docs/architecture.md shows its layout."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from . import files, states


class Attempt:
    def __init__(self, run_path: Path, number: int) -> None:
        self.number = number
        self.path = run_path / f"attempt-{number}"
        self.log = self.path / "log"

    def has(self, part: str) -> bool:
        return (self.path / f"{part}.json").exists()

    def read(self, part: str) -> dict[str, Any] | None:
        return files.read(self.path / f"{part}.json")

    def publish(self, part: str, content: dict[str, Any]) -> bool:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return files.publish(self.path / f"{part}.json", content)

    def end(self, outcome: dict[str, Any]) -> None:
        self.publish("outcome", {"ended_at": files.now(), **outcome})


class Run:
    task: int | None = None

    def __init__(self, path: Path) -> None:
        self.whole = self
        self.path = path
        self.number = int(path.name)
        self.supervisor_log = path / "supervisor.log"
        self.private = path / "private"  # For files that a back end has to write secrets into.

    @property
    def job(self) -> Job:
        return Job(self.whole.path.parent)

    @cached_property
    def intent(self) -> dict[str, Any]:
        intent = self.read("intent")
        if intent is None:
            raise files.UnreadableRecord(f"{self.path} has been removed")
        return intent

    def has(self, part: str) -> bool:
        return (self.path / f"{part}.json").exists()

    def read(self, part: str) -> dict[str, Any] | None:
        return files.read(self.path / f"{part}.json")

    def publish(self, part: str, content: dict[str, Any]) -> bool:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return files.publish(self.path / f"{part}.json", content)

    def ahead(self) -> list[Run]:
        """The job's earlier runs that have no outcome yet."""
        return [other for other in self.job.runs() if other.number < self.number and not other.has("outcome")]

    def tasks(self) -> list[Run]:
        """The parts of a job array, each with attempts and an outcome of its own. Empty for any other run."""
        return [self.one_task(index) for index in self.intent.get("tasks", ())]

    def one_task(self, index: int) -> Run:
        return _Task(self.whole, index)

    def outcome_of_tasks(self) -> dict[str, Any] | None:
        """None until all have ended."""
        tasks = self.tasks()
        # Tasks tend to end in order, so the last is the quickest to tell.
        if not all(task.has("outcome") for task in reversed(tasks)):
            return None
        return states.of_tasks({task.task: task.read("outcome") or {} for task in tasks})

    def note_submission(self, native_id: str, by: str) -> None:
        self.publish(f"submission-{native_id}", {"native_id": native_id, "by": by})

    def later_submissions(self) -> list[dict[str, Any]]:
        """The receipts of what the run itself has submitted in order to go on, oldest first."""
        names = [name for name in files.names_in(self.path) if name.startswith("submission-")]
        in_order = sorted(names, key=lambda name: (len(name), name))
        return [receipt for receipt in (files.read(self.path / name) for name in in_order) if receipt]

    def native_ids(self) -> list[str]:
        receipts = [*filter(None, [self.whole.read("receipt")]), *self.later_submissions()]
        return [receipt["native_id"] + ("" if self.task is None else f"_{self.task}") for receipt in receipts]

    def attempt(self, number: int) -> Attempt:
        return Attempt(self.path, number)

    def attempts(self) -> list[Attempt]:
        names = [name for name in files.names_in(self.path) if name.startswith("attempt-")]
        return [self.attempt(number) for number in sorted(int(name.partition("-")[2]) for name in names)]

    def attempt_outcomes(self) -> list[dict[str, Any]]:
        return [outcome for outcome in (attempt.read("outcome") for attempt in self.attempts()) if outcome]

    def secrets(self) -> dict[str, str]:
        return dict((self.whole.read("secrets") or {}).get("values", {}))

    def gang_keys(self) -> list[str]:
        names = [name for name in files.names_in(self.path) if name.startswith("gang-key-")]
        return [key["value"] for key in (files.read(self.path / name) for name in names) if key]

    def add_gang_key(self, key: str) -> None:
        # Each submit brings a key of its own, so that no key ever has to travel back through Ansible's output.
        self.publish(f"gang-key-{os.urandom(4).hex()}", {"value": key})

    def forget_secrets(self) -> None:
        for name in files.names_in(self.path):
            if name == "secrets.json" or name.startswith("gang-key-"):
                (self.path / name).unlink(missing_ok=True)
            elif name == self.private.name:
                import shutil  # Few runs have the folder, and every node would pay for the import.

                shutil.rmtree(self.private, ignore_errors=True)

    def cause_file(self, attempt: int) -> Path:
        """Where a program's wrapper leaves the reason and message that an exit code cannot carry."""
        return self.path / f"cause-{attempt}.json"

    def command_file(self, attempt: int) -> Path:
        """Where a program's preparation leaves the command for this node's ranks."""
        return self.path / f"command-{attempt}.json"

    def note_waiting(self, message: str) -> None:
        files.replace(self.path / "waiting.json", {"message": message})

    def last_words(self) -> str:
        """What a supervisor that crashed wrote last, as the end of a sentence."""
        lines = self.supervisor_log.read_text(errors="replace").splitlines() if self.supervisor_log.exists() else []
        return f" ({lines[-1]})" if lines else ""

    def is_cancelled(self) -> bool:
        return self.whole.has("cancel")

    def overruled(self, outcome: dict[str, Any]) -> dict[str, Any]:
        """Apply the rule that a cancel outranks every reason for failure."""
        cancel = self.whole.read("cancel")
        if cancel is None or outcome["state"] == "succeeded":
            return outcome
        return {**cancel, "usage": outcome.get("usage")}

    def finish(self, outcome: dict[str, Any]) -> None:
        self.forget_secrets()
        self.publish("outcome", {"ended_at": files.now(), **self.overruled(outcome)})

    def earns_attempt(self, outcomes: list[dict[str, Any]]) -> bool:
        return not self.is_cancelled() and states.has_budget(self.intent["spec"], outcomes)


class _Task(Run):
    def __init__(self, whole: Run, index: int) -> None:
        super().__init__(whole.path)
        self.whole = whole
        self.task = index
        self.path = whole.path / f"task-{index}"
        self.intent = whole.intent

    def finish(self, outcome: dict[str, Any]) -> None:
        super().finish(outcome)
        of_all = self.whole.outcome_of_tasks()
        if of_all:
            self.whole.finish(of_all)


class Job:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.name

    @property
    def store(self) -> Store:
        return Store(str(self.path.parents[2]))

    def run(self, number: int) -> Run:
        return Run(self.path / str(number))

    def runs(self) -> list[Run]:
        numbers = sorted(int(name) for name in files.names_in(self.path) if name.isdigit())
        return [run for run in map(self.run, numbers) if run.has("intent")]

    def removed_up_to(self) -> int:
        tombstones = [name for name in files.names_in(self.path) if name.endswith(".removed")]
        return max((int(name.partition(".")[0]) for name in tombstones), default=0)

    def mark_removed(self, number: int) -> None:
        """Keep the highest number, so that it is never used again."""
        earlier = self.removed_up_to()
        (self.path / f"{number}.removed").touch()
        if 0 < earlier < number:
            (self.path / f"{earlier}.removed").unlink(missing_ok=True)


def target_path(typed: str) -> Path:
    """Resolve a path of the inventory or the job. A relative one lies under the home folder, as after a login."""
    return Path.home() / os.path.expanduser(typed)


class Store:
    def __init__(self, home: str | None) -> None:
        self.path = target_path(home or os.environ.get("JOBYARD_HOME") or ".jobyard")

    def create(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The root may be a folder that the user made and shares, so each part is private by itself.
        for part in ("jobs", "runtime", "snapshots"):
            (self.path / part).mkdir(mode=0o700, exist_ok=True)
        (self.path / files.IGNORE_MARKER).touch()

    def job(self, place: str, name: str) -> Job:
        return Job(self.path / "jobs" / place / name)

    def jobs(self, place: str) -> list[Job]:
        return [self.job(place, name) for name in sorted(files.names_in(self.path / "jobs" / place))]

    def places(self) -> list[str]:
        return files.names_in(self.path / "jobs")

    def cursor(self, place: str, digest: str) -> Path:
        return self.path / "cursors" / place / digest

    def snapshot(self, digest: str) -> Path:
        return self.path / "snapshots" / f"{digest}.tar.gz"

    def runtime(self, digest: str) -> Path:
        return self.path / "runtime" / f"{digest}.pyz"
