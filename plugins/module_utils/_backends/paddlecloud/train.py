"""A job as the arguments of `paddlecloud job train`."""

from __future__ import annotations

from ..._job.types import Intent, PaddleCloudBlock, Spec
from ..._job.units import mebibytes, seconds
from ..base import Refused

# For each kind of cluster, the flag of each field that it has one for.
_FLAGS = {
    "mpi": {
        "paddlecloud.priority": "--mpi-priority",
        "time": "--mpi-wall-time",
        "nodes": "--mpi-nodes",
        "resources.memory": "--mpi-memory",
    },
    "k8s": {
        "paddlecloud.priority": "--k8s-priority",
        "time": "--wall-time",
        "nodes": "--k8s-trainers",
        "resources.cpus": "--k8s-cpu-cores",
        "resources.memory": "--k8s-memory",
        "resources.gpus": "--k8s-gpu-cards",
        "paddlecloud.gpu_type": "--k8s-gpu-type",
        "paddlecloud.ps_nodes": "--k8s-ps-num",
        "paddlecloud.ps_cpus": "--k8s-ps-cores",
        "paddlecloud.ps_memory": "--k8s-ps-memory",
    },
    "slurm": {"time": "--wall-time", "nodes": "--slurm-nodes", "resources.gpus": "--slurm-gpu-pnode"},
}
_PLACEMENT = {"cluster": "--cluster-name", "group": "--group-name", "version": "--job-version", "image": "--image-addr"}


def settings_of(intent: Intent) -> PaddleCloudBlock:
    """The block over its defaults, as the controller has settled it."""
    return intent["spec"]["_paddlecloud"]["settings"]


def job_name(intent: Intent) -> str:
    stem = intent["spec"]["_paddlecloud"]["name"]
    return f"{stem}-{intent['key'][:12]}"


def arguments(intent: Intent, command: str, job_conf: str, files: list[str]) -> list[str]:
    """Raises Refused for a field that this cluster has no flag for."""
    settings = settings_of(intent)
    extra = settings.get("extra_args", [])
    replaced = {word.partition("=")[0] for word in extra}
    flags = {**_placement(settings), **_shape(intent["spec"], settings), **_distribution(intent["spec"], settings)}
    words = [word for flag, value in flags.items() if flag not in replaced for word in filter(None, [flag, value])]
    named = ["--job-name", job_name(intent), "--start-cmd", command, "--job-conf", job_conf]
    listed = ["--files", *(f"./{name}" if name.startswith("-") else name for name in files)] if files else []
    return ["train", *words, *named, *listed, "--json", *extra]


def _placement(settings: PaddleCloudBlock) -> dict[str, str]:
    if "group" not in settings:
        raise Refused("paddlecloud.group: the client needs it. Set it here or in jobyard_paddlecloud.")
    return {flag: str(settings.get(key)) for key, flag in _PLACEMENT.items() if key in settings}


def _shape(spec: Spec, settings: PaddleCloudBlock) -> dict[str, str]:
    kind = settings["cluster_type"]
    flags = _FLAGS[kind]
    given: dict[str, object] = {
        "nodes": spec.get("nodes", 1),
        "time": spec.get("time"),
        **{f"resources.{key}": value for key, value in spec.get("resources", {}).items()},
        **{f"paddlecloud.{key}": value for key, value in settings.items() if f"paddlecloud.{key}" in _FLAGS["k8s"]},
    }
    for field, value in given.items():
        if value and field not in flags:
            raise Refused(f"{field}: cluster_type {kind} has no flag for it. Remove it, or use extra_args.")
    if settings.get("priority") == "veryhigh" and kind != "mpi":
        raise Refused("paddlecloud.priority: only MPI clusters have veryhigh. Choose low, normal or high.")
    for key in ("ps_cpus", "ps_memory"):
        if key in settings and "ps_nodes" not in settings:
            raise Refused(f"paddlecloud.{key}: needs ps_nodes, the number of parameter servers.")
    return {flag: _written(field, given[field]) for field, flag in flags.items() if given.get(field) is not None}


def _written(field: str, value: object) -> str:
    if field == "time":
        minutes, second = divmod(seconds(str(value)), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{second:02}"
    if field.endswith("memory"):
        size = mebibytes(str(value))
        return f"{size}Mi" if size % 1024 else f"{size // 1024}Gi"
    return str(value)


def _distribution(spec: Spec, settings: PaddleCloudBlock) -> dict[str, str]:
    kind = settings["cluster_type"]
    if kind == "slurm":
        mode = {"--is-standalone": "1"} if spec.get("nodes", 1) == 1 else {"--distribute-job-type": "NCCL2"}
        return {"--slurm-task-pnode": str(spec.get("procs", 1)), **mode}
    # PaddleRec trains on MPI with parameter servers, even on one node.
    has_servers = "ps_nodes" in settings or (kind == "mpi" and "backend_yaml" in settings)
    is_distributed = has_servers or spec.get("nodes", 1) != 1
    if kind == "k8s" and is_distributed:
        return {"--is-standalone": "0", "--distribute-job-type": "PSERVER" if has_servers else "NCCL2"}
    return {"--is-standalone": "0" if is_distributed else "1"}
