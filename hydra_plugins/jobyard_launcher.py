"""`hydra/launcher=jobyard`. Hydra imports this into every application, so jobyard itself waits until a launch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


def _keys(*keys: str) -> Callable[[], dict[str, Any]]:
    """The keys that are there can be set without Hydra's `+`."""
    return lambda: dict.fromkeys(keys)


@dataclass
class JobyardConf:
    """jobyard checks the values, as it does a job file's."""

    _target_: str = "hydra_plugins.jobyard_launcher.JobyardLauncher"
    _convert_: str = "all"

    inventory: Any = None
    fetch: list[str] = field(default_factory=lambda: ["**"])

    name: Any = None
    project: Any = None
    target: Any = None
    nodes: Any = None
    procs: Any = None
    framework: Any = None
    workdir: Any = "."
    include: Any = None
    packages: Any = None
    python: Any = None
    image: Any = None
    mounts: Any = None
    chdir: Any = None
    setup: Any = None
    env: dict[str, Any] = field(default_factory=dict)
    secrets: Any = None
    pin: dict[str, Any] = field(default_factory=dict)
    resources: dict[str, Any] = field(default_factory=_keys("cpus", "gpus", "memory"))
    time: Any = None
    checkpoint: dict[str, Any] = field(default_factory=_keys("before", "signal"))
    retry: dict[str, Any] = field(default_factory=_keys("timeout", "lost", "oom", "error"))
    after: Any = None
    parallel: Any = None
    outputs: Any = None
    metrics: Any = None
    slurm: dict[str, Any] = field(default_factory=_keys("partition", "account", "qos", "constraint"))
    gridengine: dict[str, Any] = field(default_factory=dict)
    htcondor: dict[str, Any] = field(default_factory=dict)
    yarn: dict[str, Any] = field(default_factory=_keys("queue"))
    hooks: dict[str, Any] = field(default_factory=_keys("package", "before_submit", "after_submit", "on_end"))


class JobyardLauncher(Launcher):
    def __init__(self, **settings: Any) -> None:
        self._settings = settings

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self._context = hydra_context
        self._task = task_function
        self._config = config

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        from jobyard._hydra.launch import launch

        jobs = dict(enumerate(job_overrides, initial_job_idx))
        return launch(self._settings, self._context, self._task, self._config, jobs)


ConfigStore.instance().store(group="hydra/launcher", name="jobyard", node=JobyardConf, provider="jobyard")
