"""Which sbatch options a job ends up with: its own fields, over its #SBATCH lines, over the inventory's."""

from __future__ import annotations

import math
import re
from typing import Dict, Union, cast

from ..._job.errors import InvalidJob
from ..._job.memory import AUTO, is_auto
from ..._job.typed import without
from ..._job.types import Spec
from ..._job.units import mebibytes, seconds
from ..batch.limits import MOST_TASKS, span_of

Options = Dict[str, Union[str, bool]]

_TIME_LIMIT = re.compile(r"(?:([0-9]{1,10})-)?([0-9]{1,10}(?::[0-9]{1,10}){0,2})")
# Within a group, sbatch refuses to have two or adds them up, so a stronger source displaces the whole group.
_RIVALS = (
    {"mem", "mem-per-cpu", "mem-per-gpu"},
    {"gres:gpu", "gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task"},
    {"cpus-per-task", "cpus-per-gpu"},
    {"requeue", "no-requeue"},
    {"exclusive", "oversubscribe"},
)
# With these and no --nodes, Slurm takes as many nodes as suits it.
_TOTALS = {"ntasks", "gpus", "nodelist", "nodefile"}


def effective(spec: Spec, directives: Options, defaults: Options) -> Options:
    """With `memory: auto`, that word stands in for the size."""
    block = options_in_block(spec)
    layout = _merged(defaults, directives, _of_fields(spec, 1), block)
    tasks_per_node = count(layout, "ntasks-per-node", math.ceil(count(layout, "ntasks") / count(layout, "nodes")))
    options = _merged(defaults, directives, _of_fields(spec, tasks_per_node), block)
    if _TOTALS & options.keys() and "script" not in spec.get("slurm", {}):  # `run` would start on each of them.
        options.setdefault("nodes", "1")
    return options


def options_in_block(spec: Spec) -> Options:
    return cast(Options, without(spec.get("slurm", {}), ("script", "args")))


def as_arguments(options: Options) -> list[str]:
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()]


def count(options: Options, name: str, default: int = 1) -> int:
    """Read a number, or the least of a range. What is neither is left for sbatch to refuse."""
    least = re.match(r"[1-9][0-9]{0,8}", str(options.get(name)))
    return int(least[0]) if least else default


def _of_fields(spec: Spec, tasks_per_node: int) -> Options:
    resources = spec.get("resources", {})
    options: Options = {"job-name": spec["name"]}
    if "nodes" in spec:
        options["nodes"] = str(spec["nodes"])
    if "cpus" in resources:
        options["cpus-per-task"] = str(max(1, resources["cpus"] // tasks_per_node))
    if "gpus" in resources:
        options["gres:gpu"] = f"gpu:{resources['gpus']}" if resources["gpus"] else False
    if "memory" in resources:
        options["mem"] = AUTO if is_auto(spec) else f"{mebibytes(resources['memory'])}M"
    if "time" in spec:
        minutes = math.ceil(seconds(spec["time"]) / 60)  # Slurm counts in minutes, and the supervisor in seconds.
        options["time"] = f"{minutes // 60}:{minutes % 60:02}:00"
    return options


def _merged(*weakest_first: Options) -> Options:
    merged: Options = {}
    for layer in map(_spelt_out, weakest_first):
        displaced = {name for group in _RIVALS if group & layer.keys() for name in group}
        merged = {**{name: value for name, value in merged.items() if name not in displaced}, **layer}
    gres = [str(value) for name, value in merged.items() if name.startswith("gres:") and value]
    options: Options = {
        name: value for name, value in merged.items() if value is not False and not name.startswith("gres:")
    }
    return {**options, "gres": ",".join(gres)} if gres else options


def _spelt_out(layer: Options) -> Options:
    """Give each generic resource a name of its own, so that asking for GPUs does not drop a site's scratch disk."""
    result = {name: value for name, value in layer.items() if name != "gres"}
    if "gres" in layer and not layer["gres"]:
        result["gres:gpu"] = False
    for resource in str(layer["gres"]).split(",") if layer.get("gres") else []:
        name = "gres:" + resource.partition(":")[0]
        result[name] = f"{result[name]},{resource}" if name in result else resource
    if result.get("requeue") is False:
        result["no-requeue"] = True
    return result


def array_indices(array: str) -> list[int]:
    indices: list[int] = []
    for part in array.partition("%")[0].strip("[]").split(","):
        span = span_of(part.strip())
        if not span:
            raise InvalidJob(f'slurm: "{array}" is not a job array. Write 0-15, 1,3,5 or 0-15:4%2.')
        indices += span[: MOST_TASKS + 1]
        if len(indices) > MOST_TASKS:
            raise InvalidJob(f"slurm: a job array may have {MOST_TASKS:,} tasks at most.")
    return sorted(set(indices))


def minutes(limit: str) -> float | None:
    """Read a time as Slurm writes it: M, M:S, H:M:S, D-H, D-H:M or D-H:M:S. None for no limit."""
    match = _TIME_LIMIT.fullmatch(limit)
    if not match:
        return None
    parts = [int(part) for part in match[2].split(":")]
    scales = (60, 1, 1 / 60) if match[1] or len(parts) == 3 else (1, 1 / 60)
    return int(match[1] or 0) * 1440 + sum(part * scale for part, scale in zip(parts, scales))
