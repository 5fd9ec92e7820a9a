"""The keys that people bring along from SkyPilot, dstack, sbatch and executors, each with what to write here."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from .blocks import BLOCKS
from .kinds import FieldError


def _meant(field: str, remark: str = "") -> str:
    return f'Did you mean "{field}"? {remark}'.rstrip()


_GPUS = _meant("resources.gpus", "It is a number for each node, and the target decides their kind.")
_PLACE = 'A job runs on a host or group of the inventory, which "target" or -t names.'
_NO_CLOUD = "jobyard starts no machines. Remove it."
_PORTS = "Remove it. While the job runs, `jobyard forward NAME PORT` brings a port to this machine."
_OF_A_JOB = {
    **dict.fromkeys(("command", "cmd", "script", "entrypoint"), _meant("run")),
    "commands": _meant("run", 'Write "run: |", and below it a command on each line.'),
    **dict.fromkeys(("gpus", "gpu"), _meant("resources.gpus")),
    "accelerators": _GPUS,
    **dict.fromkeys(("cpus", "cpu"), _meant("resources.cpus")),
    **dict.fromkeys(("memory", "mem"), _meant("resources.memory")),
    "num_nodes": _meant("nodes"),
    **dict.fromkeys(("max_workers", "array_parallelism"), _meant("parallel")),
    "envs": _meant("env"),
    "max_duration": _meant("time"),
    "working_dir": _meant("chdir", 'To ship a folder of this machine, write "workdir".'),
    **dict.fromkeys(("files", "repos"), _meant("workdir", "It ships one folder of this machine.")),
    "file_mounts": _meant("workdir", "It ships one folder of this machine. Keep data on the target, and use its path."),
    "volumes": _meant("mounts", 'Only a job with "image" needs them; any other sees the folders of its node.'),
    "type": "Every job is a task. Remove it.",
    "ports": _PORTS,
    "stop_duration": 'The time between TERM and KILL is "stop" in the inventory\'s jobyard_timeouts.',
    **dict.fromkeys(("backends", "regions", "fleets", "instance_types"), _PLACE),
    **dict.fromkeys(("spot_policy", "max_price", "idle_duration"), _NO_CLOUD),
    **{key: _meant(f"{name}.{key}") for name, each in BLOCKS.items() for key in each.misplaced_keys},
}
_OF_RESOURCES = {
    "accelerators": _GPUS,
    "image_id": _meant("image", "It stands beside resources, as in image: docker://ubuntu:24.04."),
    "job_recovery": _meant("retry", "It stands beside resources, as in retry: {lost: 3}."),
    "ports": _PORTS,
    **dict.fromkeys(("infra", "cloud", "region", "zone", "instance_type"), _PLACE),
    **dict.fromkeys(("any_of", "ordered"), _meant("target", "It may list several targets, in the order to try them.")),
    **dict.fromkeys(("use_spot", "autostop", "disk", "disk_size", "disk_tier", "shm_size"), _NO_CLOUD),
}


def refuse_keys_of_other_tools(job: Mapping[Any, Any]) -> None:
    errors = list(_errors_in(job))
    if errors:
        raise FieldError(errors[0].problem, errors[0].path, errors[1:])


def _errors_in(job: Mapping[Any, Any]) -> Iterator[FieldError]:
    for key, value in job.items():
        if key in _OF_A_JOB:
            yield FieldError(f"unknown key. {_OF_A_JOB[key]}", (key,))
        elif key == "resources" and isinstance(value, Mapping):
            for each in (each for each in value if each in _OF_RESOURCES):
                yield FieldError(f"unknown key. {_OF_RESOURCES[each]}", (key, each))
