"""`packages` on the controller."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import cast

from ....module_utils._environments.builder import Builder
from ....module_utils._environments.packages.inputs import VARIABLE, Inputs, Platform, texts_of
from ....module_utils._job.messages import Need
from ....module_utils._job.typed import Declared
from ..._jobfile.loading import LoadedJob
from ..controller import EnvironmentController
from . import locks, reading


class Controller(EnvironmentController):
    def read_files(self, job: LoadedJob) -> Inputs:
        inputs = reading.inputs_of(job)
        job["spec"]["_packages"] = hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:32]
        job["spec"]["_packages_variables"] = sorted(set(VARIABLE.findall("\n".join(texts_of(inputs)))))
        return inputs

    def check_before_build(self, inputs: Declared) -> None:
        project = cast(Inputs, inputs).get("project")
        if project and project["is_locked"]:
            locks.check_lock(project)

    def supply(self, need: Need, builder: Builder) -> Path:
        from . import supplies

        make = {"uv": supplies.uv, "micromamba": supplies.micromamba, "wheels": supplies.wheels}[need["name"]]
        return make(cast(Platform, need["details"]), builder)
