"""One batch of a Hydra sweeper's jobs, as one sweep."""

import logging
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

import cloudpickle
from hydra.core.utils import JobReturn, JobStatus, configure_log, filter_overrides, setup_globals
from hydra.errors import CompactHydraException
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from .. import _inventories
from .._command_job import check_is_no_home
from .._errors import JobyardError
from .._executor.batch import Batch
from .._executor.executor import Executor
from .._executor.future import Future
from .._executor.progress import Progress
from . import folders, node
from .configs import composed, state_for_nodes

_log = logging.getLogger("jobyard")
cloudpickle.register_pickle_by_value(node)


class _Pool(Executor):
    def sweep(self, label: str, function: Callable[..., object], inputs: Sequence[object]) -> list[Future[Any]]:
        """Like `map`, but it gives the futures. `submit` might make several sweeps, each with its own `parallel`."""
        batch = Batch(self._folder, function, are_chunks=True)
        batch.label = re.sub(r"[^A-Za-z0-9_]", "", label).strip("_")[:40] or batch.label
        futures = self._add(batch, function, ([((each,), {})] for each in inputs))
        self._queue(batch, is_new=True)
        return futures

    def progress(self, label: str, total: int) -> Progress:
        return Progress(label, total, lambda: self._poll.message)


def launch(
    settings: Mapping[str, Any],
    context: HydraContext,
    task: Callable[[Any], Any],
    master: DictConfig,
    jobs: Mapping[int, Sequence[str]],
) -> list[JobReturn]:
    """`jobs` has each job's overrides by its number."""
    setup_globals()
    configure_log(master.hydra.hydra_logging, master.hydra.verbose)
    fields = given(settings)
    inventory, globs = fields.pop("inventory", None), fields.pop("fetch", [])
    if inventory is None and _inventories.default_applies():
        inventory = _inventories.default_path()
    workdir = os.path.realpath(os.path.expanduser(str(fields["workdir"]))) if "workdir" in fields else None
    folder = Path(str(master.hydra.sweep.dir)).absolute()
    is_in_job_dir = "chdir" not in fields
    configs = [composed(context, master, overrides, number, is_in_job_dir) for number, overrides in jobs.items()]
    start = folders.start_within(workdir) if is_in_job_dir else None
    function = partial(node.run, task, context.callbacks, state_for_nodes(), start)
    try:
        if workdir is not None:
            check_is_no_home(Path(workdir), "hydra.launcher.workdir=null")
        folders.prepare(folder, master.hydra.sweep.get("mode"), workdir)
        with _Pool(inventory, **fields) as pool:
            futures = dict(zip(jobs, pool.sweep(str(master.hydra.job.name), function, configs), strict=True))
            _announce(futures, jobs, folder if is_in_job_dir and globs else None)
            progress = pool.progress(str(master.hydra.job.name), len(jobs))
            waiting = list(futures.values())[::-1]  # Those that have failed go to its other end, to be counted.
            returns = []
            for (number, future), config in zip(futures.items(), configs, strict=True):
                progress.wait(waiting, math.inf)
                waiting.pop()
                returns.append(_return_of(future, config, folder if is_in_job_dir else None))
                if is_in_job_dir and globs:
                    folders.bring(future, globs, folder)
                if returns[-1].status == JobStatus.FAILED:
                    waiting.insert(0, future)
                    point = ",".join(map("=".join, future.point.items()))
                    _log.info(f"\t#{number} has failed. Its output: jobyard logs {future.job.name} --point {point}")
            return returns
    except JobyardError as error:
        raise CompactHydraException(f"hydra.launcher: {error}") from None


def given(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Without the placeholders, which are there so that an override needs no `+`."""
    inner = {key: given(value) if isinstance(value, dict) else value for key, value in settings.items()}
    return {key: value for key, value in inner.items() if value not in (None, {})}


def _announce(futures: Mapping[int, Future[Any]], jobs: Mapping[int, Sequence[str]], folder: Path | None) -> None:
    places = dict.fromkeys(f"{future.job.name} on {future.job.target}" for future in futures.values())
    _log.info(f"Launching {len(jobs)} jobs as {', '.join(places)}")
    for number, overrides in jobs.items():
        _log.info(f"\t#{number} : {' '.join(filter_overrides(overrides))}")
    if folder:
        _log.info(f"Their files will arrive in {folder}")


def _return_of(future: Future[Any], config: DictConfig, folder: Path | None) -> JobReturn:
    try:
        ((ended, within),) = future.result()
    except Exception as error:  # It is for the sweeper to say whether the others go on.
        failed = JobReturn(overrides=list(config.hydra.overrides.task), status=JobStatus.FAILED)
        failed.cfg = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        failed.hydra_cfg, failed.task_name = OmegaConf.masked_copy(config, "hydra"), config.hydra.job.name
        failed.return_value = error
        return failed
    if folder:
        ended.working_dir = str(folder / within)
    return cast(JobReturn, ended)
