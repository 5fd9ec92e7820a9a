"""The controller's part of a job whose program is a batch script."""

from __future__ import annotations

import os
from pathlib import Path

from ....module_utils._backends.registry import BACKENDS
from ....module_utils._job.blocks import block_in
from ....module_utils._job.kinds import FieldError
from ....module_utils._job.types import ScriptPlace, Spec
from ....module_utils._programs.script.descriptor import BatchScript
from ..._jobfile.loading import LoadedJob, named_path, workdir_of
from ..controller import ProgramController


class Controller(ProgramController):
    def read_files(self, job: LoadedJob) -> None:
        backends = BatchScript().backends_for(job["spec"])
        for backend in backends:
            _check_first_line(job["spec"], backend)
        job["spec"]["_script"] = _location_of_script(job, backends[0])


def _check_first_line(spec: Spec, backend: str) -> None:
    file, line = block_in(spec, backend)["script"], spec["_files"][f"{backend}.script"].partition("\n")[0]
    if BACKENDS[backend].scripts_need_shebang and not line.startswith("#!"):
        raise FieldError(f"{file} does not begin with #!. Make #!/bin/bash its first line.", (backend, "script"))
    if "\r" in line:
        raise FieldError(f"{file} has a CR alone at a line's end. Save it with LF or CRLF.", (backend, "script"))


def _location_of_script(job: LoadedJob, backend: str) -> ScriptPlace:
    folder = Path(os.path.realpath(named_path(job, backend, "script").parent))
    if "workdir" in job["spec"] and folder.is_relative_to(workdir_of(job)):
        return {"shipped_in": str(folder.relative_to(workdir_of(job)))}
    return {"folder": str(folder)}
