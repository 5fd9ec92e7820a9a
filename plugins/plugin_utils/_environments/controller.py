"""An environment's part on the controller. It is loaded only for a job that has that environment."""

from __future__ import annotations

import importlib
from pathlib import Path
from typing import TYPE_CHECKING

from ...module_utils._environments.registry import environments_of
from ...module_utils._job.messages import Need
from ...module_utils._job.typed import Declared
from ...module_utils._job.types import Spec

if TYPE_CHECKING:
    from ...module_utils._environments.builder import Builder
    from .._jobfile.loading import LoadedJob


class EnvironmentController:
    def read_files(self, job: LoadedJob) -> Declared:
        """Return the inputs of its build, and note their digest in the job. Raises FieldError."""
        raise NotImplementedError

    def check_before_build(self, inputs: Declared) -> None:
        """What would take too long in every submit. Raises InvalidJob."""

    def supply(self, need: Need, builder: Builder) -> Path:
        """Make the file that a target's builder has asked for, in `builder.scratch`."""
        raise NotImplementedError


def controllers_of(spec: Spec) -> dict[str, EnvironmentController]:
    names = [each.name for each in environments_of(spec) if each.has_controller_code]
    return {name: importlib.import_module(f".{name}.controller", __package__).Controller() for name in names}
