"""What shared code knows of a kind of program.

Every process imports every descriptor, so one imports its program's code only inside its methods.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, NamedTuple

if TYPE_CHECKING:
    from .._job.kinds import Block
    from .._job.memory_sizes import Need
    from .._job.messages import Archive, SubmitRequest
    from .._job.types import Checkpoints, Record, Site, Spec
    from .._store.store import Attempt, Run


class NoEstimate(Exception):
    """Its text says why a program could not tell how much memory it needs."""


class Copy(NamedTuple):
    """A checkpoint's file, with the node that has it and those that need it."""

    name: str
    size: int
    source: int
    destinations: list[int]


class ResumePlan(NamedTuple):
    notice: str  # A line for the log.
    copies: list[Copy]


class Program:
    name: str  # Of its folder, and of its block if it has one.
    field: str  # What gives a job this program: a field, BLOCK.KEY, or with _ a key that no job file has.
    backend: str | None = None  # The only one that can run it.
    module: str | None = None  # An Ansible module for this program alone.
    # The runtime's command words, each with the "file:function" in its folder that takes the arguments.
    commands: ClassVar[Mapping[str, str]] = {}
    has_controller_code = False  # In plugin_utils/_programs/NAME/controller.py.

    # The fields that do not go with it, each with the end of the sentence that says so.
    refused_fields: ClassVar[Mapping[str, str]] = {}
    has_own_node_count = False  # Then `nodes: 1` overrides that count, and so is in the fingerprint.
    default_memory: str | None = None
    estimates_memory = False  # For `memory: auto`.
    assigns_hosts = False  # It decides on the leader which hosts get a process.
    hosts_field: str | None = None  # One that names a file of hosts, which stands in for `target`.

    def block(self) -> Block | None:
        return None

    def fields(self) -> list[str]:
        """Some programs have one in the block of each back end that can run them."""
        return [self.field]

    def fields_in(self, spec: Spec) -> list[str]:
        def is_given(field: str) -> bool:
            name, _, key = field.partition(".")
            block = spec.get(name)
            return (isinstance(block, dict) and key in block) if key else name in spec

        return list(filter(is_given, self.fields()))

    def is_in(self, spec: Spec) -> bool:
        return bool(self.fields_in(spec))

    def backends_for(self, spec: Spec) -> list[str]:
        """The only ones that can run this job. Empty if any can."""
        return [self.backend] if self.backend else []

    def check(self, spec: Spec) -> None:
        """Raise FieldError for what else is wrong with a job whose fields are each valid."""

    def default_outputs(self, spec: Spec) -> list[str]:
        """What a fetch brings if the job names no `outputs`. They are saved from scratch space even if it does."""
        return []

    # In a submit:

    def working_folder(self, spec: Spec, site: Site, host: str) -> str | None:
        """Where it has to start on this host, if it cannot start anywhere. Raises InvalidJob if that is missing."""
        return None

    def memory_need(self, run: Run, archive: Archive | None) -> Need:
        """With `estimates_memory`. Raises NoEstimate."""
        raise NotImplementedError

    def assign_hosts(self, run: Run, request: SubmitRequest, history: list[Record]) -> None:
        """With `assigns_hosts`: set the gang of a run that is not yet published."""
        raise NotImplementedError

    def preview(self, run: Run) -> dict[str, object]:
        """What a check on plain hosts shows."""
        return {"hosts": run.intent["gang"]["hosts"], "command": run.intent["spec"].get("run")}

    # In an attempt:

    def setup(self, run: Run) -> str | None:
        """Bash that each node runs between the site's setup and the job's."""
        return None

    def preparation(self, run: Run) -> list[str] | None:
        """What each node runs between its setup and its ranks. If it fails, it may leave a cause file."""
        return None

    def checkpoints(self, run: Run, attempt: int) -> Checkpoints | None:
        """What the preparation has found on this node, if the nodes must agree on where they resume."""
        return None

    def plan_resume(self, run: Run, found: dict[int, Checkpoints]) -> ResumePlan:
        """The leader calls this with every node's `checkpoints`. Raises InvalidJob if no rank may start."""
        raise NotImplementedError

    def rank_command(self, run: Run, attempt: int) -> list[str]:
        """Not asked of a program that its back end starts."""
        raise NotImplementedError

    def note_start(self, run: Run, attempt: Attempt, pids: dict[str, list[int]]) -> str | None:
        """The leader calls this once every node has started its ranks. Returns a line for the log, if there is one."""
        return None

    # In a record:

    def add_to_record(self, record: Record, attempt: Attempt) -> None:
        """Give a record the program's own fields."""

    def status_rows(self, record: Record) -> dict[str, object]:
        """What `jobyard status` shows of those fields. It is asked about every record."""
        return {}


def runtime_command(run: Run, word: str) -> list[str]:
    """The command line for one of a program's `commands`, which gets the run's folder."""
    return [run.intent["python"], "-IS", run.intent["runtime"], word, str(run.path)]
