"""Composing a job's config here, where the config files are, in a form that a node can load."""

import copy
from collections.abc import Sequence
from typing import Any

from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime
from hydra.types import HydraContext
from hydra.version import VersionBase
from omegaconf import DictConfig, OmegaConf, open_dict, read_write

from .node import SWEEP_FOLDER


def composed(
    context: HydraContext, master: DictConfig, overrides: Sequence[str], number: int, is_in_job_dir: bool
) -> DictConfig:
    config: DictConfig = context.config_loader.load_sweep_config(master, list(overrides))
    with read_write(config.hydra), open_dict(config.hydra):
        config.hydra.job.id = config.hydra.job.num = number
        if is_in_job_dir:
            config.hydra.sweep.dir = SWEEP_FOLDER
        for plugin in ("launcher", "sweeper"):  # Their settings' classes are not installed on a node.
            config.hydra[plugin] = OmegaConf.to_container(config.hydra.pop(plugin), enum_to_str=True)
    _forget_unused_times(config)
    return config


def _forget_unused_times(config: DictConfig) -> None:
    """The sweep's start is cached for `${now:…}`. It would make each call a new one to a launcher that has a name."""
    plain: Any = OmegaConf.to_container(config)
    del plain["hydra"]["run"]
    if "now:" not in str(plain):
        cache = copy.copy(OmegaConf.get_cache(config))
        cache.pop("now", None)
        OmegaConf.set_cache(config, cache)


def state_for_nodes() -> dict[str, Any]:
    """`version_base`, the job's name and the resolvers. Hydra's other singletons hold this machine's plugins."""
    state: dict[str, Any] = Singleton.get_state()
    instances = {kind: each for kind, each in state["instances"].items() if kind in (VersionBase, JobRuntime)}
    return {**state, "instances": instances}
