"""What training frameworks and their launchers need to find in a rank's environment."""

from __future__ import annotations

import glob
import json
import shlex
from collections.abc import Mapping
from typing import NamedTuple

from .._job.types import Spec
from .layout import Layout

# Where drivers put the accelerators that PyTorch can use. /dev/dri is left out, since any display adapter is there.
_ACCELERATOR_FILES = (
    "/proc/driver/nvidia",
    "/dev/nvidia*",
    "/dev/dxg",
    "/dev/kfd",
    "/dev/accel*",
    "/dev/vfio/[0-9]*",
    "/dev/neuron*",
    "/dev/davinci*",
    "/dev/cambricon*",
    "/dev/mtgpu*",
    "/dev/tcaicard*",
)
# `accelerate launch` overwrites ACCELERATE_USE_CPU, and each process would then train alone. Only a flag prevents that.
_LAUNCH_ON_CPUS = """() {
    case " $* " in
        *" --multi"[-_]"gpu "* | *" --tpu "* | *" --config"[-_]file*) ;;
        *" --use"[-_]"deepspeed "* | *" --use"[-_]"fsdp "* | *" --use"[-_]megatron*) ;;
        " launch "*) set -- launch --cpu --main_process_ip "$MASTER_ADDR" --main_process_port "$MASTER_PORT" "${@:2}" ;;
    esac
    command accelerate "$@"
}"""


class Rank(NamedTuple):
    spec: Spec
    layout: Layout
    node: int
    number: int
    environment: Mapping[str, str]  # As setup has left it.

    @property
    def local_number(self) -> int:
        return self.number - self.layout.ranks[self.node].start


class Needs(NamedTuple):
    defaults: Mapping[str, str] = {}  # The user's own values outrank these.
    fixed: Mapping[str, str] = {}
    unset: tuple[str, ...] = ()


def needs_of(rank: Rank) -> Needs:
    needs = _FRAMEWORKS[rank.spec["framework"]](rank) if "framework" in rank.spec else Needs()
    return needs._replace(defaults={**_torchrun(rank), **needs.defaults})


def with_launch_flags(spec: Spec) -> str | list[str]:
    """The job's `run`. A list that begins with `accelerate` becomes a line of bash, where that may be a function."""
    run: str | list[str] = spec["run"]
    return shlex.join(run) if spec.get("framework") == "accelerate" and run[0] == "accelerate" else run


def is_standalone(run: str | list[str]) -> bool:
    """Whether PET_NNODES must be a range, 1:N, since `torchrun --standalone` would wait for nodes that never come.

    A wrong yes does no harm to a plain torchrun, which waits for all N.
    """
    return "--standalone" in str(run)


def _torchrun(rank: Rank) -> dict[str, str]:
    """torchrun takes its flags' defaults from PET_*. Every rank runs one, so each rank is a node to it."""
    size = rank.layout.world_size
    address, port = _master(rank)
    if size == 1:
        return {"PET_MASTER_PORT": port}  # Or all but the latest releases would take 29500, in every job on the host.
    return {
        "PET_NNODES": f"1:{size}" if is_standalone(rank.spec.get("run", "")) else str(size),
        "PET_NODE_RANK": str(rank.number),
        "PET_MASTER_ADDR": address,
        "PET_MASTER_PORT": port,
    }


def _master(rank: Rank) -> tuple[str, str]:
    """Setup may have exported another address or port."""
    return (
        rank.environment.get("MASTER_ADDR", rank.layout.addresses[0]),
        rank.environment.get("MASTER_PORT", str(rank.layout.master_port)),
    )


def _lightning(rank: Rank) -> Needs:
    nodes, procs = str(len(rank.layout.ranks)), str(len(rank.layout.ranks[rank.node]))
    defaults = {"PL_TRAINER_NUM_NODES": nodes, "LT_NUM_NODES": nodes}  # For Trainer and for Fabric.
    if "procs" not in rank.spec:
        # Lightning starts its own ranks only if it finds neither LOCAL_RANK nor SLURM_NTASKS. They would all
        # inherit the other three.
        return Needs(defaults, unset=("LOCAL_RANK", "SLURM_NTASKS", "RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"))
    defaults["PL_TRAINER_DEVICES"] = procs
    if not _has_gpus(rank):
        defaults["LT_DEVICES"] = procs  # It outranks the program's own argument, which may be a choice of GPUs.
    if "SLURM_JOB_ID" not in rank.environment:
        return Needs(defaults)
    # It requeues only a job that looks as if srun had started it, and a lone process runs in the batch step.
    as_under_srun = {
        "SLURM_NTASKS": str(rank.layout.world_size),
        "SLURM_NTASKS_PER_NODE": procs,
        "SLURM_NNODES": nodes,
        "SLURM_NODEID": str(rank.node),
        "SLURM_PROCID": str(rank.number),
        "SLURM_LOCALID": str(rank.local_number),
    }
    return Needs(defaults, as_under_srun)


def _accelerate(rank: Rank) -> Needs:
    if rank.layout.world_size == 1:
        return Needs()
    # On GPUs `accelerate launch` hands over to torchrun, with port 29500 in place of PET_MASTER_PORT.
    defaults = {"PET_RDZV_ENDPOINT": ":".join(_master(rank))}
    if _trains_on_cpus(rank):
        defaults.update({"ACCELERATE_USE_CPU": "true", "BASH_FUNC_accelerate%%": _LAUNCH_ON_CPUS})
    return Needs(defaults)


def _trains_on_cpus(rank: Rank) -> bool:
    if "ACCELERATE_USE_CPU" in rank.environment:
        return rank.environment["ACCELERATE_USE_CPU"].lower() in ("1", "y", "yes", "t", "true", "on")
    return not _has_gpus(rank)


def _has_gpus(rank: Rank) -> bool:
    if rank.environment.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles"):
        return False
    if "gpus" in rank.spec.get("resources", {}):
        return bool(rank.spec["resources"]["gpus"])
    return any(map(glob.glob, _ACCELERATOR_FILES))


def _paddle(rank: Rank) -> Needs:
    endpoints = rank.layout.endpoints()
    fixed = {
        "PADDLE_TRAINER_ID": str(rank.number),
        "PADDLE_TRAINERS_NUM": str(len(endpoints)),
        "PADDLE_CURRENT_ENDPOINT": endpoints[rank.number],
        "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
    }
    return Needs(fixed=fixed)


def _tensorflow(rank: Rank) -> Needs:
    config = {"cluster": {"worker": rank.layout.endpoints()}, "task": {"type": "worker", "index": rank.number}}
    return Needs(fixed={"TF_CONFIG": json.dumps(config)})


_FRAMEWORKS = {"accelerate": _accelerate, "lightning": _lightning, "paddle": _paddle, "tensorflow": _tensorflow}
