"""What a node does for one of Hydra's jobs. It travels as a copy, so the node needs Hydra but not jobyard."""

import os
from collections.abc import Callable
from typing import Any, cast

from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, JobStatus, run_job, setup_globals
from hydra.types import HydraContext
from omegaconf import DictConfig

SWEEP_FOLDER = "hydra-sweep"  # In a point's JOB_DIR, it stands for `hydra.sweep.dir`.


def run(
    task: Callable[[Any], Any], callbacks: Any, state: dict[str, Any], start: str | None, config: DictConfig
) -> tuple[JobReturn, str]:
    """Also returns the job's folder within the sweep's. `start` is the script's folder within the shipped files.

    It is None with the field `chdir`, where the user has chosen the folders.
    """
    Singleton.set_state({**state, "instances": Singleton.get_state()["instances"] | state["instances"]})
    setup_globals()
    if start is not None:
        folder = os.path.join(os.environ["JOB_DIR"], start)
        os.makedirs(folder, exist_ok=True)
        os.chdir(folder)
        config.hydra.sweep.dir = os.path.join(os.environ["JOB_DIR"], SWEEP_FOLDER)
    config.hydra.runtime.cwd = os.getcwd()
    context = HydraContext(config_loader=cast(Any, None), callbacks=callbacks)  # The config is already composed.
    ended = run_job(task, config, "hydra.sweep.dir", "hydra.sweep.subdir", context)
    if ended.status != JobStatus.COMPLETED:
        _ = ended.return_value  # It raises. The point has to fail, or it would not be retried or run again.
    return ended, os.path.relpath(config.hydra.runtime.output_dir, config.hydra.sweep.dir)
