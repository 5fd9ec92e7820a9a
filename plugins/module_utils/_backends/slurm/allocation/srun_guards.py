"""What a program's own calls of srun need, so that they do what they would under sbatch, or fail."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

from ...._store import files

_REFUSAL = (
    "srun: jobyard has started `run` on each of this job's nodes, so each would start the tasks again. "
    "Leave srun out, or put it into a batch script and name that in slurm.script."
)
_REFUSAL_OF_TASKS = (
    "srun: jobyard has started `run` once for each of `procs`, so each would start all the tasks again. "
    "Leave out srun or procs, or put srun into a batch script and name that in slurm.script."
)
# A job that is submitted from this one inherits the variables that lead here, and must not be hindered.
_REFUSING_SRUN = """#!/bin/bash
[ "$SLURM_JOB_ID" = {job} ] || PATH=${{PATH//{folder}:/}} exec srun "$@"
echo {refusal} >&2
exit 1
"""
_REFUSING_PROLOG = """#!/bin/sh
[ "$SLURM_JOB_ID" = {job} ] || exit 0
echo print {refusal}
exit 1
"""
_RANKING_PROLOG = """#!/bin/sh
if [ "$SLURM_JOB_ID" = {job} ] && [ "$SLURM_NTASKS" -gt 1 ]; then
    if [ {procs} -gt 1 ] && [ -n "$RANK" ]; then
        echo print {refusal}
        exit 1
    fi
    echo "export RANK=$SLURM_PROCID"
    echo "export LOCAL_RANK=$SLURM_LOCALID"
    echo "export WORLD_SIZE=$SLURM_NTASKS"
    echo "export LOCAL_WORLD_SIZE=$SLURM_NTASKS"
fi
[ -z "$JOBYARD_TASK_PROLOG" ] || exec "$JOBYARD_TASK_PROLOG"
"""


def write_guards(folder: Path, is_gang: bool, procs: int) -> None:
    """For a `run` job. On several nodes srun must fail, and on one its tasks must not all inherit one rank."""
    scripts = {"srun": _REFUSING_SRUN, "prolog": _REFUSING_PROLOG} if is_gang else {"prolog": _RANKING_PROLOG}
    refusal = shlex.quote(_REFUSAL if is_gang else _REFUSAL_OF_TASKS)
    words = {"job": os.environ["SLURM_JOB_ID"], "folder": shlex.quote(str(folder)), "refusal": refusal, "procs": procs}
    folder.mkdir(exist_ok=True)
    for name, script in scripts.items():
        with files.draft_beside(folder / name) as draft:
            draft.write_bytes(os.fsencode(script.format(**words)))
            draft.chmod(0o700)
            draft.replace(folder / name)


def guarded(environment: dict[bytes, bytes], folder: Path, is_gang: bool) -> dict[bytes, bytes]:
    """The environment may be one that this has returned for `setup`."""
    prolog, users = os.fsencode(folder / "prolog"), environment.get(b"SLURM_TASK_PROLOG")
    if not is_gang and not os.access(prolog, os.X_OK):  # On a noexec file system, it would fail every task.
        return environment
    guards = {b"SLURM_TASK_PROLOG": prolog}
    if users and users != prolog:
        guards[b"JOBYARD_TASK_PROLOG"] = users
    if is_gang:
        first = os.fsencode(folder) + b":"
        guards[b"PATH"] = first + environment.get(b"PATH", os.fsencode(os.defpath)).replace(first, b"")
    return {**environment, **guards}


def with_exports(environment: dict[bytes, bytes]) -> dict[bytes, bytes]:
    """After sbatch's --export=NONE or a list, srun passes on no more than that. The job's own variables are added."""
    listed = environment.get(b"SLURM_EXPORT_ENV", b"ALL").split(b",")
    if listed[0].upper() == b"ALL":
        return environment
    listed = [word for word in listed if word.upper() not in (b"NONE", b"NIL")]
    own = [name for name, value in environment.items() if os.environb.get(name) != value and name not in listed]
    return {**environment, b"SLURM_EXPORT_ENV": b",".join([*listed, *own])}
