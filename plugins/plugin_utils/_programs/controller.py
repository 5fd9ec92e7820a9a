"""A program's part on the controller. It is loaded only for a job that has that program."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ...module_utils._job import types
from ...module_utils._job.errors import InvalidJob
from ...module_utils._job.kinds import suggestion
from ...module_utils._job.messages import RoundRobin
from ...module_utils._job.types import Spec
from ...module_utils._programs.registry import program_of

if TYPE_CHECKING:
    from .._jobfile.loading import LoadedJob

Show = Callable[[str], None]
# Shows the output of a command that it runs with more variables, and returns its exit code.
Runner = Callable[[Show, list[str], dict[str, str]], int]


class Packaged(NamedTuple):
    folder: Path  # It is frozen in place of the workdir.
    choice: types.Packaged
    secrets: dict[str, str]


class ProgramController:
    def read_files(self, job: LoadedJob) -> None:
        """Add to a job what its files say, once their texts are in `_files`. Raises FieldError."""

    def package(self, job: LoadedJob, scratch: Path, left_out: set[Path], show: Show, run: Runner) -> Packaged | None:
        """Gather the files to ship under `scratch`, if the program chooses them itself."""
        return None

    def hosts_in_file(self, spec: Spec) -> list[str]:
        """The hosts that the file in the program's `hosts_field` names."""
        return []

    def listed_hosts(self, spec: Spec, inventory: list[str]) -> list[str]:
        """The same, or InvalidJob if the inventory lacks one."""
        hosts, known = self.hosts_in_file(spec), dict.fromkeys([*inventory, "localhost"])
        for host in (host for host in hosts if host not in known):
            advice = suggestion(host, known, "hosts") if inventory else "No inventory was found; give one with -i."
            raise InvalidJob(f'{program_of(spec).hosts_field}: "{host}" is not a host of the inventory. {advice}')
        return hosts

    # For a program that `assigns_hosts`:

    def ring(self, spec: Spec, groups: Mapping[str, list[str]], pool: list[str]) -> list[str]:
        """The hosts that get its processes in turn. `pool` is what the play, and so --limit, leaves of the target."""
        raise NotImplementedError

    def round_robin(self, spec: Spec, ring: list[str], address_of: Callable[[str], str]) -> RoundRobin:
        """What the leader needs in order to choose among them."""
        raise NotImplementedError


def controller_of(spec: Spec) -> ProgramController:
    program = program_of(spec)
    if not program.has_controller_code:
        return ProgramController()
    controller: ProgramController = importlib.import_module(f".{program.name}.controller", __package__).Controller()
    return controller
