"""Each GPU of this host with who has it, for the user and for the choice of hosts."""

from __future__ import annotations

import contextlib
import os
import pwd
import shutil
from collections.abc import Mapping

from ...._job.errors import Unavailable
from ...._job.messages import GpuRow, GpusReply
from ...._job.types import Gpu, GpuPool, Site
from ...._machine import gpus, login
from ...._store.files import UnreadableRecord
from ...._store.store import Run
from . import pool
from .claims import Claims


def for_job(site: Site, host: str, of_job: Mapping[str, str]) -> GpusReply:
    """Of the GPUs that a job with these variables could be given."""
    found, summary = pool.survey(site, host, of_job)
    return _reply(found["gpus"], found["nvidia_smi"], found["variables"], summary)


def of_host(site: Site, runs: list[Run]) -> GpusReply | None:
    """A listing should not wait for the login shell, nor run jobyard_setup, on every host."""
    variables = {**login.variables(), **site["env"]}
    nvidia_smi = shutil.which("nvidia-smi", path=variables.get("PATH"))
    if not nvidia_smi and (used := _last_used(runs)):
        nvidia_smi, variables = used["nvidia_smi"], used["variables"]
    if not nvidia_smi:
        return None
    try:
        present = gpus.listed(nvidia_smi, variables)
    except Unavailable as error:
        return {"gpus": [], "waiting": 0, "summary": "", "trouble": str(error)}
    allowed = pool.allowed(site, present)
    return _reply(allowed, nvidia_smi, variables, "") if allowed else None


def _last_used(runs: list[Run]) -> GpuPool | None:
    for run in runs:
        with contextlib.suppress(UnreadableRecord):
            if "gpu_pool" in run.intent and os.path.exists(run.intent["gpu_pool"]["nvidia_smi"]):
                return run.intent["gpu_pool"]
    return None


def _reply(usable: list[Gpu], nvidia_smi: str, variables: Mapping[str, str], summary: str) -> GpusReply:
    reply: GpusReply = {"gpus": [], "waiting": 0, "summary": summary}
    if not usable:
        return reply
    try:
        computing = gpus.computing(nvidia_smi, {**login.variables(), **variables})
    except Unavailable as error:
        computing, reply["trouble"] = {}, str(error)
    claims = Claims()
    reply["waiting"] = sum(waiter.gpu_count for waiter in {each for gpu in usable for each in claims.waiters(gpu)})
    for gpu in usable:
        holder = holder_of(gpu, claims, computing) or ("unknown" if "trouble" in reply else None)
        reply["gpus"].append(GpuRow(index=gpu["index"], model=gpu["model"], holder=holder))
    return reply


def holder_of(gpu: Gpu, claims: Claims, computing: Mapping[str, gpus.Computing]) -> str | None:
    """In words, or None if the GPU is free."""
    if gpu["uuid"] in claims.locked:
        holder = claims.holder(gpu)
        if not holder:
            return "a job"
        return holder.job if holder.uid == os.getuid() else f"{holder.job} of {_user(holder.uid)}"
    process = computing.get(gpu["uuid"])
    if not process:
        return None
    # Anybody can choose a program's name, which ends up on a terminal.
    program = "".join(filter(str.isprintable, process.program))[:40]
    return f"process {process.pid} ({program})" if program else f"process {process.pid}"


def _user(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except (KeyError, OverflowError):
        return f"user {uid}"
