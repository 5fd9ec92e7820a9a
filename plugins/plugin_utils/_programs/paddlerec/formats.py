"""What each format of PaddleRec's backend.yaml says, in a job's terms."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

from ....module_utils._backends.paddlecloud.block import BLOCK
from ....module_utils._job.kinds import whole_number
from ....module_utils._job.types import PaddleCloudBlock, Resources, Spec
from ..._jobfile.paths import typed_path
from .document import Document, problem
from .package import PatternRecipe, ScriptRecipe

_TextKey = Literal["ak", "sk", "version", "priority", "group", "cluster"]
_COUNT = whole_number(1).check
_SUBMIT_KEYS = {"ak", "sk", "priority", "job_name", "group", "start_cmd", "files", "nodes"}
_SUBMIT_KEYS |= {"k8s_trainers", "k8s_cpu_cores", "k8s_gpu_card", "k8s_ps_num", "k8s_ps_cores"}
_ONLY_FOR = {"mpi": ("train_data_path", "test_data_path", "thirdparty_path"), "k8s": ("afs_remote_mount_point",)}
# What PaddleRec 1.8.5 writes into every job conf. It also turns on force_reuse_output_path, which is left off here.
_CONF = {
    "PADDLE_PADDLEREC_ROLE": "WORKER",  # Without it, a node would submit the job again.
    "use_python3": "0",
    "GLOG_v": "0",
    "FLAGS_communicator_is_sgd_optimizer": "0",
    "FLAGS_communicator_thread_pool_size": "32",
    "FLAGS_communicator_fake_rpc": "0",
    "FLAGS_rpc_retry_times": "3",
}
_CONF_BY_CLUSTER = {
    "mpi": {"storage_type": "hdfs", "FLAGS_rpc_deadline": "300000"},
    "k8s": {"mount_afs": "true", "afs_local_mount_point": "/root/paddlejob/workspace/env_run/afs/"},
}
_CONF_THREADS = (
    "CPU_NUM",
    "FLAGS_communicator_send_queue_size",
    "FLAGS_communicator_max_merge_var_num",
    "FLAGS_communicator_max_send_grad_num_before_recv",
)


class Fields(TypedDict):
    """Those of a job that the file has a say in."""

    time: str
    nodes: NotRequired[int]
    resources: NotRequired[Resources]


@dataclass
class Reading:
    name: str | None
    fields: Fields  # Under the job's own.
    block: PaddleCloudBlock  # Under the job's own, and over the inventory's.
    recipe: ScriptRecipe | PatternRecipe  # For the package stage. A script has yet to be read.
    defaults: PaddleCloudBlock = field(default_factory=PaddleCloudBlock)  # Under the inventory's.


def read(document: Document, spec: Spec, workdir: Path | None) -> Reading:
    is_first = bool(document.under("engine."))
    if not is_first and not document.under("submit."):
        raise problem(f'{document.path} has neither "engine" nor "submit", so it is in none of PaddleRec\'s formats.')
    backend = document.values.get("engine.backend" if is_first else "backend", "PaddleCloud")
    if backend.lower() != "paddlecloud":
        raise problem(f'{document.path} is for the backend "{backend}", not PaddleCloud.')
    return _first_format(document, workdir) if is_first else _second_format(document, spec, workdir)


def _settings(document: Document, prefix: str, keys: tuple[_TextKey, ...]) -> PaddleCloudBlock:
    kinds = BLOCK.kind.fields or {}
    block: PaddleCloudBlock = {}
    for key in keys:
        if prefix + key in document.values:
            block[key] = document.checked(prefix + key, kinds[key].kind.check)
    return block


def _first_format(document: Document, workdir: Path | None) -> Reading:
    folder = document.path.parent
    workspace = workdir or typed_path(folder, document.values.get("engine.workspace", ""))
    if not os.path.isdir(workspace):
        raise problem(f"{document.path}: its workspace, {workspace}, is not a folder. workdir can take its place.")
    variables = {
        key.replace(".", "_"): value.replace("{workspace}", str(workspace)) for key, value in document.values.items()
    }
    variables["engine_workspace"] = str(workspace)
    variables.setdefault("engine_run_config", str(workspace / "config.yaml"))
    variables.setdefault("engine_role", "MASTER")
    # PaddleRec misspells the key, and some users have mended that.
    script = variables.get("engine_submit_script") or variables.get("engine_submit_scrpit")
    variables["engine_submit_scrpit"] = str(folder / (script or document.required("engine.submit_scrpit")))
    block = _settings(document, "engine.submit.", ("ak", "sk", "version", "priority", "group", "cluster"))
    if "engine_submit_config" in variables:
        block["job_conf"] = str(folder / variables["engine_submit_config"])
    # The format has no keys for time and memory. These are the values that PaddleRec sent.
    fields: Fields = {"time": "300:59:00", "resources": {"memory": "110G"}}
    if "engine.submit.nodes" in document.values:
        fields["nodes"] = document.checked("engine.submit.nodes", _COUNT)
    name = document.values.get("engine.submit.jobname")
    return Reading(
        name, fields, {**block, "cluster_type": "mpi"}, ScriptRecipe(variables=variables, script="", credentials=[])
    )


def _second_format(document: Document, spec: Spec, workdir: Path | None) -> Reading:
    folder = workdir or document.path.parent
    kind = spec["paddlecloud"].get("cluster_type") or document.required("cluster_type").lower()
    if kind not in _ONLY_FOR:
        raise problem(f'{document.path}: cluster_type is "{kind}", and this format knows only mpi and k8s.')
    for key in sorted({key.partition(".")[0] for key in document.under("submit.")} - _SUBMIT_KEYS):
        document.warnings.append(f"{document.path.name}: submit.{key} is not a key of PaddleRec's, and has no effect.")
    command = document.values.get("submit.start_cmd", "python -m paddlerec.run -m config.yaml")
    model = _Model(folder, command)
    block = _settings(document, "submit.", ("ak", "sk", "priority", "group"))
    block["cluster_type"] = "mpi" if kind == "mpi" else "k8s"
    block["config"] = _config(document, kind)
    conf = {**_CONF, **_CONF_BY_CLUSTER[kind], "PADDLEREC_CLUSTER_TYPE": kind.upper()}
    conf |= dict.fromkeys(_CONF_THREADS, model.threads) if model.threads else {}
    defaults: PaddleCloudBlock = {
        "priority": "high",
        "group": "paddle",
        "version": "paddle-fluid-v1.7.1",
        "config": conf,
    }

    def count(key: str, default: int) -> int:
        return document.checked(f"submit.{key}", _COUNT) or default

    is_on_gpus = kind == "k8s" and _is_collective(document, spec, model)
    fields: Fields = {"time": "2000:00:00", "nodes": count("nodes" if kind == "mpi" else "k8s_trainers", 1)}
    if kind == "mpi":
        defaults["extra_args"] = ["--permission", "group"]
    elif is_on_gpus:
        fields["resources"] = {"cpus": count("k8s_cpu_cores", 1), "gpus": count("k8s_gpu_card", 1)}
    else:
        fields["resources"] = {"cpus": count("k8s_cpu_cores", 2)}
        block |= {"ps_nodes": count("k8s_ps_num", 1), "ps_cpus": count("k8s_ps_cores", 2)}
    version = document.values.get("config.paddle_version", "1.7.2")
    recipe: PatternRecipe = {
        "folder": str(folder),
        "patterns": list(document.under("submit.files.").values()) or document.required("submit.files").split(),
        "command": command,
        "paddle": f"paddlepaddle-gpu=={version}.post107" if is_on_gpus else f"paddlepaddle=={version}",
    }
    return Reading(document.values.get("submit.job_name"), fields, block, recipe, defaults)


def _config(document: Document, kind: str) -> dict[str, str]:
    left_out = {"paddle_version", *(key for other, keys in _ONLY_FOR.items() if other != kind for key in keys)}
    check = (BLOCK.kind.fields or {})["config"].kind.check
    config: dict[str, str] = {}
    for key in document.under("config."):
        name = key.upper() if key == "afs_remote_mount_point" else key.removeprefix("communicator.")
        if key not in left_out:
            config |= document.checked(f"config.{key}", lambda value, name=name: check({name: value}))  # type: ignore[misc]
    return config


def _is_collective(document: Document, spec: Spec, model: _Model) -> bool:
    """The samples hold the keys for GPUs and those for parameter servers, and leave the choice to the model."""
    if "gpus" in spec.get("resources", {}):
        return bool(spec["resources"]["gpus"])
    if model.fleet_mode:
        return model.fleet_mode == "collective"
    has_gpus, has_servers = (f"submit.{key}" in document.values for key in ("k8s_gpu_card", "k8s_ps_num"))
    if has_gpus and has_servers:
        document.warnings.append(
            f"{document.path.name} has keys for GPUs and for parameter servers, and no model says which apply. "
            "The job gets parameter servers; set resources.gpus for GPUs."
        )
    return has_gpus and not has_servers


class _Model:
    """What PaddleRec takes from the model's own file, if the command names one that is here."""

    def __init__(self, folder: Path, command: str) -> None:
        self.fleet_mode = self.threads = ""
        named = re.search(r"(?:-m|--model)[ =]+(\S+\.ya?ml)\b", command)
        if not named or not os.path.isfile(folder / named[1]):
            return
        model = Document(folder / named[1], (folder / named[1]).read_text("utf-8-sig", "replace"))
        mode = model.values.get("mode") or model.values.get("mode.0")
        for runner in (entry for entry in self._entries(model, "runner") if entry.get("name") == mode):
            self.fleet_mode = runner.get("fleet_mode", "ps").lower()
            chosen = {value for key, value in runner.items() if key.partition(".")[0] == "phases"}
            phases = [phase for phase in self._entries(model, "phase") if not chosen or phase.get("name") in chosen]
            threads = [phase["thread_num"] for phase in phases if phase.get("thread_num", "").isdecimal()]
            self.threads = max(threads, key=int, default="")

    @staticmethod
    def _entries(model: Document, key: str) -> list[dict[str, str]]:
        indices = {name.partition(".")[0] for name in model.under(f"{key}.")}
        return [model.under(f"{key}.{index}.") for index in sorted(indices)]
