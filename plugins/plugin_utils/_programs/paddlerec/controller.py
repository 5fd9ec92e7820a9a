"""The controller's part of a job whose program is PaddleRec's backend.yaml."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import cast

from ..._jobfile.loading import LoadedJob, text_of
from ..controller import Packaged, ProgramController, Runner, Show
from .backend_yaml import fold_in
from .package import PatternRecipe, ScriptRecipe, package


class Controller(ProgramController):
    def read_files(self, job: LoadedJob) -> None:
        job["recipe"] = fold_in(job["spec"], job["folder"], text_of)

    def package(self, job: LoadedJob, scratch: Path, left_out: set[Path], show: Show, run: Runner) -> Packaged | None:
        if "recipe" not in job:  # A retry, which ships what was stored.
            return None
        recipe = cast(ScriptRecipe | PatternRecipe, job["recipe"])
        return package(recipe, Path(tempfile.mkdtemp(dir=scratch)), left_out, show, run)
