"""The record store on a target. docs/contributing/architecture.md shows its layout."""

from __future__ import annotations

import bisect
import contextlib
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeVar, overload

from .._environments.registry import container_of
from .._job import states
from .._job.matrix import Matrix, Params, is_sweep, key_of, label_of
from .._job.typed import Declared, TypedDict, without
from .._job.types import (
    Amendment,
    Arrays,
    Claim,
    Intent,
    Outcome,
    OutcomeDetails,
    Receipt,
    Spec,
    Start,
    Values,
    Waiting,
)
from . import disk_reserve, files, metrics
from .pieces import Pieces

# The fields that can be changed while a run is active.
AMENDABLE = ("time", "checkpoint", "retry")
_Content = TypeVar("_Content", bound=Declared)


class _GangKey(TypedDict):
    value: str


def _numbers_in(folder: Path, prefix: str = "", suffix: str = "") -> list[int]:
    """Other names are passed over, such as a copy that a user has left there."""
    names = [name for name in files.names_in(folder) if name.startswith(prefix) and name.endswith(suffix)]
    middles = [name[len(prefix) : len(name) - len(suffix)] for name in names]
    return sorted(int(middle) for middle in middles if middle.isdecimal())


def _ended_now(outcome: Outcome) -> Outcome:
    """One that has its time keeps it."""
    return {"ended_at": files.now(), **outcome}


class _Parts:
    """A folder of JSON files, each written once."""

    path: Path

    def has(self, part: str) -> bool:
        return files.exists(self.path / f"{part}.json")

    @overload
    def read(self, part: Literal["outcome", "cancel", "interruption"]) -> Outcome | None: ...
    @overload
    def read(self, part: Literal["intent"]) -> Intent | None: ...
    @overload
    def read(self, part: Literal["receipt"]) -> Receipt | None: ...
    @overload
    def read(self, part: Literal["claim"]) -> Claim | None: ...
    @overload
    def read(self, part: Literal["start"]) -> Start | None: ...
    @overload
    def read(self, part: str, kind: type[_Content]) -> _Content | None: ...
    def read(self, part: str, kind: type[Declared] = Declared) -> Declared | None:
        return files.read(self.path / f"{part}.json", kind)

    def publish(self, part: str, content: Declared) -> bool:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return files.publish(self.path / f"{part}.json", content)


class Attempt(_Parts):
    def __init__(self, run_path: Path, number: int) -> None:
        self.number = number
        self.path = run_path / f"attempt-{number}"
        self.log = self.path / "log"

    def end(self, outcome: Outcome) -> None:
        self.publish("outcome", _ended_now(outcome))


class Run(_Parts):
    task: int | None = None
    slot: int | None = None

    def __init__(self, path: Path) -> None:
        self.whole = self
        self.path = path
        self.number = int(path.name)

    @property
    def supervisor_log(self) -> Path:
        return self.whole.path / "supervisor.log"

    @property
    def attachment(self) -> Path:
        return self.whole.path / "attachment"

    @property
    def private(self) -> Path:
        """For files that a back end has to write secrets into."""
        return self.path / "private"

    @property
    def job(self) -> StoredJob:
        return StoredJob(self.whole.path.parent)

    @cached_property
    def intent(self) -> Intent:
        intent = self.read("intent")
        if intent is None:
            raise files.UnreadableRecord(f"{self.path} has been removed")
        self.take_settled_pins(intent)
        return intent

    def take_settled_pins(self, intent: Intent) -> None:
        """In place, since the intents of a sweep's points share them."""
        settled = self.read("pins", Values) if intent.get("is_unsettled") else None
        if settled:
            intent["pins"].update(settled["values"])
            intent["is_unsettled"] = False

    def current_spec(self) -> Spec:
        """The job, with the limits that a later submit has given to this run."""
        spec, amended = self.intent["spec"], self.whole.read("amendment", Amendment)
        if amended is None:
            return spec.copy()
        return {**without(spec, AMENDABLE), **amended}

    def ahead(self) -> list[Run]:
        """The job's earlier runs that have no outcome yet, those under the host's other names included."""
        job = self.job
        aliased = [
            job.store.job(target_folder, job.name).run(number)
            for target_folder, number in self.intent.get("aliased_ahead", ())
        ]
        earlier = [
            *(run for run in aliased if run.has("intent")),
            *(run for run in job.runs() if run.number < self.number),
        ]
        return [run for run in earlier if not run.has("outcome")]

    @property
    def base_fingerprint(self) -> str:
        return self.intent.get("kin") or self.intent["fingerprint"]

    @cached_property
    def matrix(self) -> Matrix | None:
        """That of a sweep."""
        return Matrix(self.intent["spec"]["matrix"]) if is_sweep(self.intent["spec"]) else None

    @property
    def has_tasks(self) -> bool:
        """Whether it is a sweep or a script's job array, whose parts have attempts and outcomes of their own."""
        return self.task is None and bool(self.intent.get("tasks") or self.matrix)

    def tasks(self) -> list[Task]:
        """The parts that this run has to run."""
        return [self.one_task(index) for index in self.intent.get("tasks", ())]

    def all_points(self) -> list[Task]:
        """Its tasks, and those of earlier runs whose success it has taken over, in the order of the matrix."""
        carried = self.intent.get("carried", ())
        earlier = {number: self.job.run(number) for number in {number for _, number, _ in carried}}
        if self.intent["gang"].get("node"):  # A host other than the leader may have had no part in an earlier run.
            earlier = {number: run for number, run in earlier.items() if run.has("intent")}
        points = {index: earlier[number].one_task(there) for index, number, there in carried if number in earlier}
        points.update({task.index: task for task in self.tasks()})
        return [points[index] for index in sorted(points)]

    @cached_property
    def predecessors(self) -> list[Run]:
        return [self.job.run(number) for number in self.intent.get("inherits_from", ())]

    def one_task(self, index: int) -> Task:
        return Task(self.whole, index)

    def task_at(self, position: int) -> Task:
        return self.one_task(self.intent["tasks"][position])

    @property
    def is_fed(self) -> bool:
        """Whether it is a sweep that goes out in pieces, since its scheduler would not take it whole."""
        return self.whole.matrix is not None and self.whole.has("feeding")

    @cached_property
    def pieces(self) -> Pieces:
        return Pieces(self.whole.path)

    def begun_tasks(self) -> set[int]:
        return set(_numbers_in(self.path, "task-"))

    def outcome_of_tasks(self) -> Outcome | None:
        """None until all have ended."""
        # Tasks tend to end in order, so the last is the quickest to tell.
        if not all(self.one_task(index).has("outcome") for index in reversed(self.intent["tasks"])):
            return None
        total = f"{len(self.matrix)} points" if self.matrix else f"{len(self.intent['tasks'])} tasks"
        outcomes = [(task.label, outcome) for task in self.tasks() if (outcome := task.read("outcome"))]
        # One is missing if the run is being removed.
        return states.of_tasks(outcomes, total) if len(outcomes) == len(self.intent["tasks"]) else None

    def note_submission(self, native_id: str, by: str) -> None:
        self.publish(f"submission-{native_id}", Receipt(native_id=native_id, by=by))

    def later_submissions(self) -> list[Receipt]:
        """The receipts of what the run itself has submitted in order to go on, oldest first."""
        names = [name for name in files.names_in(self.path) if name.startswith("submission-")]
        in_order = sorted(names, key=lambda name: (len(name), name))
        return [receipt for receipt in (files.read(self.path / name, Receipt) for name in in_order) if receipt]

    def native_ids(self) -> list[str]:
        return [receipt["native_id"] for receipt in (*filter(None, [self.read("receipt")]), *self.later_submissions())]

    def array_ids(self) -> list[str]:
        """The ids that its tasks were first submitted under, one for each of the scheduler's arrays."""
        arrays = self.read("arrays", Arrays)
        return arrays["ids"] if arrays else self.native_ids()

    def attempt(self, number: int) -> Attempt:
        return Attempt(self.path, number)

    def attempts(self) -> list[Attempt]:
        return [self.attempt(number) for number in _numbers_in(self.path, "attempt-")]

    def attempt_outcomes(self) -> list[Outcome]:
        return [outcome for outcome in (attempt.read("outcome") for attempt in self.attempts()) if outcome]

    def secrets(self) -> dict[str, str]:
        secrets = self.read("secrets", Values)
        return secrets["values"] if secrets else {}

    def gang_keys(self) -> list[str]:
        names = [name for name in files.names_in(self.path) if name.startswith("gang-key-")]
        return [key["value"] for key in (files.read(self.path / name, _GangKey) for name in names) if key]

    def add_gang_key(self, key: str) -> None:
        # Each submit brings a key of its own, so that no key ever has to travel back through Ansible's output.
        self._publish_secret(f"gang-key-{os.urandom(4).hex()}", _GangKey(value=key))

    def keep_secrets(self, values: dict[str, str]) -> None:
        self._publish_secret("secrets", Values(values=values))

    def _publish_secret(self, part: str, content: Declared) -> None:
        with contextlib.suppress(FileNotFoundError):  # The run has ended meanwhile, which deletes even a draft.
            self.publish(part, content)

    def forget_secrets(self) -> None:
        for name in files.names_in(self.path):
            # The finished on-end.json stays for its hook.
            is_hooks_draft = name.startswith(".draft-") and files.drafted(name) == "on-end.json"
            if is_hooks_draft or files.drafted(name).startswith(("secrets.json", "gang-key-")):
                (self.path / name).unlink(missing_ok=True)
            elif name == self.private.name:
                import shutil  # Few runs have the folder, and every node would pay for the import.

                shutil.rmtree(self.private, ignore_errors=True)

    def host_file(self, attempt: int) -> Path:
        return self.path / f"hosts-{attempt}"

    def done_file(self, attempt: int) -> Path:
        """A container can make a file only in a folder that it sees, and the run's own holds the secrets."""
        path = self.path / f"done-{attempt}"
        return path / "done" if container_of(self.intent["spec"]) else path

    def cause_file(self, attempt: int) -> Path:
        """Where a program's wrapper leaves the reason and message that an exit code cannot carry."""
        return self.path / f"cause-{attempt}.json"

    def command_file(self, attempt: int) -> Path:
        """Where a program's preparation leaves the command for this node's ranks."""
        return self.path / f"command-{attempt}.json"

    def note_waiting(self, message: str) -> None:
        files.replace(self.path / "waiting.json", Waiting(message=message))

    def last_words(self) -> str:
        """What a supervisor that crashed wrote last, as the end of a sentence."""
        lines = self.supervisor_log.read_text(errors="replace").splitlines() if self.supervisor_log.exists() else []
        return f" ({lines[-1]})" if lines else ""

    def ask_to_stop(self, outcome: Outcome) -> None:
        disk_reserve.mark(self.whole.path / "cancel.json", outcome)

    def is_cancelled(self) -> bool:
        return self.whole.has("cancel")

    def cancellation(self) -> Outcome | None:
        """The outcome that a cancel has asked for."""
        try:
            cancel = self.whole.read("cancel")
        except files.UnreadableRecord:
            return states.cancelled()
        # A gang can start just as it is withdrawn, and what has started belongs in the history.
        if cancel and cancel.get("withdrawn") and self.whole.attempt(1).has("start"):
            return states.cancelled(cancel["message"])
        return cancel

    def overruled(self, outcome: Outcome) -> Outcome:
        """Apply the rule that a cancel outranks every reason for failure."""
        cancel = self.cancellation()
        if cancel is None or outcome["state"] == "succeeded":
            return outcome
        return {**cancel, "usage": outcome.get("usage")}

    def finish(self, outcome: Outcome) -> None:
        self.forget_secrets()
        self.publish("outcome", _ended_now(self.overruled(outcome)))

    def earns_attempt(self, outcomes: list[Outcome]) -> bool:
        return not self.is_cancelled() and not self.has_tasks and states.has_budget(self.current_spec(), outcomes)


class Task(Run):
    """A point of a sweep, or a task of a script's job array. There can be very many, so making one costs little."""

    slot: int

    def __init__(self, whole: Run, index: int) -> None:
        self.whole = whole
        self.number = whole.number
        self.task = self.index = index
        # Its scheduler's array, and its index there.
        self.array, self.slot, self.position = 0, index, index
        if "array_size" in whole.intent:
            self.position = bisect.bisect_left(whole.intent["tasks"], index)
            self.array, self.slot = divmod(self.position, whole.intent["array_size"])
            self.slot += whole.intent.get("first_slot", 0)

    @cached_property
    def path(self) -> Path:  # type: ignore[override]
        return self.whole.path / f"task-{self.index}"

    @cached_property
    def params(self) -> Params:
        if self.whole.matrix:
            return self.whole.matrix.params(self.index)
        return {self.whole.intent.get("task_variable", "SLURM_ARRAY_TASK_ID"): str(self.index)}

    @property
    def label(self) -> str:
        return label_of(self.params) if self.whole.matrix else f"task {self.index}"

    @property
    def job_dir(self) -> str:
        # Tools trip over the commas and equals signs that a readable name would have.
        shared = self.whole.intent["job_dir"]
        return f"{shared}/point-{key_of(self.params)}" if self.whole.matrix else shared

    @cached_property
    def intent(self) -> Intent:
        shared = self.whole.intent
        if not self.whole.matrix:
            return shared
        folder = None if shared.get("working_folder") == shared["job_dir"] else shared.get("working_folder")
        return {**shared, "job_dir": self.job_dir, "working_folder": folder, "params": self.params}

    def native_ids(self) -> list[str]:
        if self.is_fed:
            piece = self.whole.pieces.holding(self.position)
            first = [piece.receipt["native_id"]] if piece else []
        else:
            first = self.whole.array_ids()[self.array :][:1]
        ids = [*first, *(receipt["native_id"] for receipt in self.later_submissions())]
        return [f"{each}_{self.slot}" for each in ids]

    def secrets(self) -> dict[str, str]:
        return self.whole.secrets()

    def gang_keys(self) -> list[str]:
        return super().gang_keys() or self.whole.gang_keys()

    def ask_to_stop_alone(self) -> None:
        self.path.mkdir(mode=0o700, exist_ok=True)
        disk_reserve.mark(self.path / "cancel.json", states.cancelled())

    def is_cancelled(self) -> bool:
        return super().is_cancelled() or self.has("cancel")

    def cancellation(self) -> Outcome | None:
        return super().cancellation() or (states.cancelled() if self.has("cancel") else None)

    def inherits(self) -> bool:
        """End as a success if a run that this one was queued behind has finished the same point."""
        for earlier in self.whole.predecessors:
            index = earlier.matrix.index_of(self.params) if earlier.matrix else None
            if index is None:
                continue
            outcome = earlier.one_task(index).read("outcome")
            if outcome and outcome["state"] == "succeeded":
                self.finish({"ran_as": (earlier.number, index), **outcome})
                return True
        return False

    def origin(self) -> Task:
        """The task that really ran, and has the log."""
        outcome = self.read("outcome")
        if not outcome or "ran_as" not in outcome:
            return self
        number, index = outcome["ran_as"]
        return self.job.run(number).one_task(index)

    def last_attempt(self) -> OutcomeDetails:
        """Its number, and once it has started, when and where, and the metrics."""
        attempts = self.attempts()
        if not attempts:
            return {}
        start = attempts[-1].read("start")
        last: OutcomeDetails = {"attempt": attempts[-1].number}
        if start:
            last["started_at"], last["hosts"] = start["started_at"], start["hosts"]
        if start and "gpus" in start:
            last["gpus"] = start["gpus"]
        if "metrics" in self.whole.intent["spec"] and (reading := metrics.reading_of(attempts)):
            last["metrics"] = reading
        return last

    def finish(self, outcome: Outcome) -> None:
        """The outcome also tells of the last attempt, so that a record has only one file to read."""
        self.forget_secrets()
        self.publish("outcome", _ended_now({**self.last_attempt(), **self.overruled(outcome)}))
        of_all = self.whole.outcome_of_tasks()
        if of_all:
            self.whole.finish(of_all)


def run_at(path: str) -> Run:
    """The run or task whose folder this is."""
    name = os.path.basename(path)
    return Run(Path(path).parent).one_task(int(name[5:])) if name.startswith("task-") else Run(Path(path))


class StoredJob:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.name
        self.target_folder = path.parent.name

    @property
    def store(self) -> Store:
        return Store(str(self.path.parents[2]))

    def run(self, number: int) -> Run:
        return Run(self.path / str(number))

    def runs(self) -> list[Run]:
        return [run for run in map(self.run, _numbers_in(self.path)) if run.has("intent")]

    def latest_first(self) -> Iterator[Run]:
        """Its runs, each looked at only when it is taken, since there may be thousands."""
        return (run for run in map(self.run, reversed(_numbers_in(self.path))) if run.has("intent"))

    def removed_up_to(self) -> int:
        return max(_numbers_in(self.path, suffix=".removed"), default=0)

    def mark_removed(self, number: int) -> None:
        """Keep the highest number, so that it is never used again."""
        earlier = self.removed_up_to()
        if earlier < number:
            (self.path / f"{number}.removed").touch()
            (self.path / f"{earlier}.removed").unlink(missing_ok=True)


def target_path(typed: str) -> Path:
    """Resolve a path of the inventory or the job. A relative one lies under the home folder, as after a login."""
    return Path.home() / os.path.expanduser(typed)


class Store:
    # Its folders, apart from the default data root. Anything else at its root may be the user's.
    PARTS = ("jobs", "runtime", "snapshots", "environments", "spare", "listings", "logins", "cursors", "choices")

    def __init__(self, home: str | None) -> None:
        self.path = target_path(home or os.environ.get("JOBYARD_HOME") or ".jobyard")

    def create(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The root may be a folder that the user made and shares, so each part is private by itself.
        for part in ("jobs", "runtime", "snapshots"):
            (self.path / part).mkdir(mode=0o700, exist_ok=True)
        (self.path / files.IGNORE_MARKER).touch()
        disk_reserve.keep_spare_files(self.path)

    def exists(self) -> bool:
        return (self.path / "jobs").exists()

    def job(self, target_folder: str, name: str) -> StoredJob:
        return StoredJob(self.path / "jobs" / target_folder / name)

    def jobs(self, target_folder: str) -> list[StoredJob]:
        return [self.job(target_folder, name) for name in sorted(files.names_in(self.path / "jobs" / target_folder))]

    def runs(self) -> list[Run]:
        """Those of every target that keeps its records here."""
        return [
            run
            for target_folder in files.names_in(self.path / "jobs")
            for job in self.jobs(target_folder)
            for run in job.runs()
        ]

    def cursor(self, target_folder: str, digest: str) -> Path:
        return self.path / "cursors" / target_folder / digest

    def snapshot_folder(self, digest: str) -> Path:
        return self.path / "snapshots" / digest

    def snapshot_archive(self, digest: str) -> Path:
        """Where release 0.1.0 has stored it, and where a node without the store finds it."""
        return self.path / "snapshots" / f"{digest}.tar.gz"

    def snapshot_paths(self, digest: str) -> tuple[Path, Path]:
        return self.snapshot_folder(digest), self.snapshot_archive(digest)

    def runtime(self, digest: str) -> Path:
        return self.path / "runtime" / f"{digest}.pyz"
