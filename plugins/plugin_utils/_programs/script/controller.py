"""The controller's part of a job whose program is a batch script."""

from __future__ import annotations

import os
from pathlib import Path

from ....module_utils._backends.slurm.block import script_of
from ....module_utils._job.kinds import FieldError
from ....module_utils._job.types import ScriptPlace, Spec
from ..._jobfile.loading import LoadedJob, named_path, workdir_of
from ..controller import ProgramController


class Controller(ProgramController):
    def read_files(self, job: LoadedJob) -> None:
        _check_first_line(job["spec"])
        job["spec"]["_script"] = _location_of_script(job)


def _check_first_line(spec: Spec) -> None:
    file, line = spec["slurm"]["script"], script_of(spec).partition("\n")[0]
    if not line.startswith("#!"):
        raise FieldError(f"{file} does not begin with #!. Make #!/bin/bash its first line.", ("slurm", "script"))
    if "\r" in line:
        raise FieldError(f"{file} has a CR alone at a line's end. Save it with LF or CRLF.", ("slurm", "script"))


def _location_of_script(job: LoadedJob) -> ScriptPlace:
    folder = Path(os.path.realpath(named_path(job, "slurm", "script").parent))
    if "workdir" in job["spec"] and folder.is_relative_to(workdir_of(job)):
        return {"shipped_in": str(folder.relative_to(workdir_of(job)))}
    return {"folder": str(folder)}
