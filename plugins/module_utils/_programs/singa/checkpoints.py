"""Which checkpoint a resume starts from.

Each worker of SINGA's first group saves a part, on the host of whichever process it has landed in. Each process resumes
from the highest step on its own disk, and invents what it finds no part for. So every host needs every part.
"""

from __future__ import annotations

import hashlib
import re
import shlex
from pathlib import Path
from urllib.parse import quote

from ..._job.errors import InvalidJob
from ..._job.types import CheckpointFile, Checkpoints, Intent
from ..._store import files
from ..descriptor import Copy, ResumePlan


def _step_of(name: str) -> int:
    """As SINGA reads it, from any name."""
    digits = re.match(r"[0-9]+", name.partition("step")[2])
    return int(digits[0]) if digits else 0


def _mark(workspace: Path, key: str, host: str) -> Path:
    return workspace / f".jobyard-{key[:8]}-{quote(host, safe='')}"


def leave_mark(workspace: Path, intent: Intent) -> None:
    """A later run without this host can tell by it whether it sees this disk."""
    gang = intent["gang"]
    _mark(workspace, intent["key"], gang["hosts"][gang["node"]]).touch()


def on_this_host(workspace: Path, intent: Intent) -> Checkpoints:
    folder = workspace / "checkpoint"
    steps = {name: _step_of(name) for name in files.names_in(folder)}
    highest = max(steps.values(), default=0)
    left_out = intent["gang"].get("left_out", {})
    return {
        "folder": str(folder),
        "files": {name: _described(folder / name) for name, step in steps.items() if step == highest > 0},
        "shared_with": [host for host, key in left_out.items() if _mark(workspace, key, host).exists()],
    }


def _described(path: Path) -> CheckpointFile:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
        return {"size": file.tell(), "modified": path.stat().st_mtime, "digest": digest.hexdigest()}


def plan_resume(intent: Intent, found: dict[int, Checkpoints]) -> ResumePlan:
    """`found` is by node. Raises InvalidJob if the newest checkpoint may be out of reach, or is not whole."""
    _check_hosts_left_out(intent, found)
    hosts, procs = intent["gang"]["hosts"], intent["gang"]["procs"]
    step = max((_step_of(name) for each in found.values() for name in each["files"]), default=0)
    if not step:
        folder = Path(intent["spec"]["_singa"]["workspace"], "checkpoint")
        where = ", ".join(hosts)
        return ResumePlan(f"Warning: {folder} has no checkpoint on {where}, so SINGA starts from the beginning.", [])
    names = sorted({name for each in found.values() for name in each["files"] if _step_of(name) == step})
    parts = []
    for name in names:
        versions = {node: found[node]["files"][name] for node in sorted(found) if name in found[node]["files"]}
        # A file that was cut short loses. Of the others the last written counts, as it would on one disk.
        source, best = max(versions.items(), key=lambda item: (item[1]["size"], item[1]["modified"]))
        having = {node for node, version in versions.items() if version["digest"] == best["digest"]}
        parts.append(Copy(name, best["size"], source, [node for node in found if procs[node] and node not in having]))
    _check_whole(intent, step, parts)
    copies = [part for part in parts if part.destinations]
    notice = f"SINGA resumes from step {step}."
    if copies:
        sources = ", ".join(hosts[node] for node in sorted({copy.source for copy in copies}))
        destinations = ", ".join(hosts[node] for node in sorted({n for copy in copies for n in copy.destinations}))
        notice += f" Its checkpoint is copied from {sources} to {destinations}."
    return ResumePlan(notice, copies)


def _check_hosts_left_out(intent: Intent, found: dict[int, Checkpoints]) -> None:
    workspace = Path(found[0]["folder"]).parent
    for host, key in intent["gang"].get("left_out", {}).items():
        if not any(host in each["shared_with"] for each in found.values()):
            raise InvalidJob(
                f"the newest checkpoint may be on {host}, which took part in the last run and not in this one. "
                f"Copy its checkpoints, if it has any, to {found[0]['folder']} on {intent['gang']['hosts'][0]}, "
                f"and confirm that there with: touch {shlex.quote(str(_mark(workspace, key, host)))}"
            )


def _check_whole(intent: Intent, step: int, parts: list[Copy]) -> None:
    singa = intent["spec"]["_singa"]
    expected = (f"step{step}-worker{worker}" for worker in range(singa.get("workers_per_group", 1)))
    names = {part.name for part in parts}
    missing = next((name for name in expected if name not in names), None)
    folder = Path(singa["workspace"], "checkpoint")
    mend = f"To resume from the one before, delete the files of step {step} in {folder} on every host."
    if missing:
        raise InvalidJob(
            f"the newest checkpoint is not whole: no host has {missing}. {mend} "
            "If fewer workers saved it than the conf now has, add the missing parts as empty files."
        )
    if not any(part.size for part in parts):  # A single part may be: its worker owns no parameter.
        raise InvalidJob(f"the newest checkpoint, of step {step}, is empty. {mend}")
