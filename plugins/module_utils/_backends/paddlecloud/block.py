"""The `paddlecloud` block, and the credentials in it."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from ..._job.kinds import (
    FLAG,
    SIZE,
    TEXT,
    Block,
    Credentials,
    Field,
    Kind,
    block,
    list_of,
    mapping_of,
    one_of,
    text,
    whole_number,
    within,
)
from ..._job.types import PaddleCloudBlock, Site, Spec
from .job_conf import REUSE_OUTPUT, value_of

JOB_CONF = "paddlecloud.job_conf"
_ACCESS_KEYS: tuple[Literal["ak", "sk"], ...] = ("ak", "sk")
# What is stored in a credential's place. It is also the name of the secret that holds the value.
STAND_IN = re.compile(r"<[\w.-]+(?: \d+)? of the (?:job|job conf|inventory)>")
# Commented-out lines count, since they hold passwords too.
_UGI_LINE = re.compile(r"^([^#\n]*?ugi[ \t]*:|.*?ugi[ \t]*=)(.*)$", re.MULTILINE | re.IGNORECASE)
_OWN_FLAGS = {
    **dict.fromkeys(("--ak", "--sk", "--user-ak", "--user-sk"), "Give keys as ak and sk, which are never stored."),
    "--fs-ugi": "Give it as fs_ugi under config, which is never stored.",
    "--job-name": "jobyard finds the job again by the name that it gives it.",
    "--job-conf": "Use job_conf or config.",
    "--start-cmd": "Give the command as run.",
    "--files": "Ship files in workdir.",
}


def _line(value: Any) -> str:
    # No message here shows the value, which may be a credential.
    if not isinstance(value, (str, int, float)) or isinstance(value, bool):
        raise ValueError("expected text. Put it in quotes.")
    line = text(value).strip()
    if re.search(r'[\r\n"]', line):
        raise ValueError("holds a line break or a double quote, which PaddleCloud's files cannot carry.")
    return line


def _config(given: Any) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise ValueError("expected a mapping such as {output_path: /user/me/out}. For a file, use job_conf.")
    config = {}
    for key, value in given.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]*", str(key)):
            raise ValueError("has a key that is not a name. Write key: value, with a space after the colon.")
        if key == REUSE_OUTPUT:
            config[key] = str(within(key, FLAG.check, value))
        else:
            config[key] = str(value).lower() if isinstance(value, bool) else within(key, _line, value)
    return config


def _extra_args(given: Any) -> list[str]:
    words: list[str] = list_of(TEXT).check(given)
    for word in words:
        flag = re.split(r"[=\s]", word)[0]
        if flag in _OWN_FLAGS:
            raise ValueError(f"{flag} cannot be passed on. {_OWN_FLAGS[flag]}")
        if re.match(r"--[\w-]+\s", word):
            raise ValueError(f"{flag} and its value are one item. Write [{flag}, VALUE].")
    if words and not words[0].startswith("--"):
        raise ValueError("must begin with a flag, as in [--algo-id, VALUE].")
    return words


_KEY = Kind(_line, "str")
_CONFIG = mapping_of(TEXT, TEXT)._replace(check=_config)
_EXTRA_ARGS = list_of(TEXT)._replace(check=_extra_args)
_SITE_KEYS = {
    "client": Field(TEXT, "The client on the target, as a path or a name on E(PATH). The default is C(paddlecloud)."),
    "dialect": Field(one_of("new", "old"), "Leave it out. V(new) changes nothing, and a submit refuses V(old)."),
    "cluster_type": Field(one_of("mpi", "k8s", "slurm"), "The kind of cluster. The default is V(mpi)."),
    "cluster": Field(TEXT, "The cluster's name."),
    "group": Field(TEXT, "The resource group. The client needs it."),
    "version": Field(TEXT, "The job version, such as V(paddle-fluid-v1.7.1)."),
    "image": Field(TEXT, "The address of a container image."),
    "priority": Field(one_of("low", "normal", "high", "veryhigh"), "V(veryhigh) is for MPI only. Slurm has none."),
    "gpu_type": Field(TEXT, "On Kubernetes, the kind of GPU."),
    "ps_nodes": Field(whole_number(1), "On Kubernetes, train with this many parameter servers."),
    "ps_cpus": Field(whole_number(1), "CPUs for each parameter server."),
    "ps_memory": Field(SIZE, "Memory for each parameter server."),
    "config": Field(_CONFIG, "Entries for the job conf. C(fs_ugi) is treated as a secret."),
    "ak": Field(_KEY, "The access key, treated as a secret. The default is the client's own configuration."),
    "sk": Field(_KEY, "The secret key that goes with C(ak)."),
    "extra_args": Field(_EXTRA_ARGS, "Further arguments of C(train). A flag here replaces jobyard's."),
}
_JOB_KEYS = block(
    **_SITE_KEYS,
    job_conf=Field(TEXT, "A job conf, a file on the controller. The entries of C(config) replace its own."),
    backend_yaml=Field(TEXT, "PaddleRec's C(backend.yaml), a file on the controller. It takes the place of O(run)."),
)


def hide_in_site(site: Site) -> tuple[Site, dict[str, str]]:
    values: dict[str, str] = {}
    return {**site, "paddlecloud": _with_stand_ins(site["paddlecloud"], "inventory", values)}, values


def hide_in_job(spec: Spec) -> tuple[Spec, dict[str, str]]:
    values: dict[str, str] = {}
    result: Spec = {**spec, "paddlecloud": _with_stand_ins(spec["paddlecloud"], "job", values)}
    if JOB_CONF in spec.get("_files", {}):
        numbers = itertools.count(1)
        conf = _UGI_LINE.sub(
            lambda line: line[1] + _hidden(line[2], f"<ugi {next(numbers)} of the job conf>", values),
            spec["_files"][JOB_CONF],
        )
        result["_files"] = {**spec["_files"], JOB_CONF: conf}
    return result, values


def _with_stand_ins(given: PaddleCloudBlock, origin: str, values: dict[str, str]) -> PaddleCloudBlock:
    """What they stand for is added to `values`."""
    settings = given.copy()
    for key in _ACCESS_KEYS:
        if key in settings:
            settings[key] = _hidden(settings[key], f"<{key} of the {origin}>", values)
    if "config" in settings:
        settings["config"] = {
            name: _hidden(value, f"<{name} of the {origin}>", values) if name.lower().endswith("ugi") else value
            for name, value in settings["config"].items()
        }
    return settings


def _hidden(value: str, stand_in: str, values: dict[str, str]) -> str:
    if not value_of(value) or STAND_IN.fullmatch(value):
        return value
    values[stand_in] = value
    return stand_in


def forms_of(credentials: Iterable[str]) -> list[str]:
    """What to mask: each as it was typed, without its quotes, and of a ugi the password by itself."""
    return [form for typed in credentials for form in (typed, value_of(typed), value_of(typed).partition(",")[2])]


def revealed(stored: str, secrets: dict[str, str]) -> str:
    return STAND_IN.sub(lambda stand_in: secrets.get(stand_in[0], stand_in[0]), stored)


BLOCK = Block(
    _JOB_KEYS,
    block(**_SITE_KEYS),
    "The service and its client, over C(jobyard_paddlecloud). Only PaddleCloud reads the block.",
    # The other keys only say where it runs, and as whom.
    fingerprint_keys=("config", "extra_args", "image", "ps_nodes", "version"),
    files=("job_conf", "backend_yaml"),
    credentials=Credentials(_ACCESS_KEYS, hide_in_job, hide_in_site, forms_of),
)
