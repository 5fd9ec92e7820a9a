"""Running in a stored image: a node's processes of an attempt, and single commands before a submit."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ..._job.errors import InvalidJob
from ..._job.types import Prepared, Site, Spec
from ..._machine import login
from ..._programs.shell import command_line
from ..._programs.variables import as_bytes, environment
from ..._store import files
from ..._store.job_dir import starting_folder
from ..._store.store import Run
from .. import warden
from ..descriptor import Container, Launch, Wanted
from .fields import Mount
from .runtime import NOTE, Needs, Stored
from .runtimes import outside_variables, runtime_named
from .view import given, own_folders, same, view

# What says who and where a process is, and how it reaches the others. JOBYARD_* marks a run's processes.
_INHERITED = re.compile(
    rb"HOME|USER|LOGNAME|TZ|(?i:(https?|ftp|all|no)_proxy)|\w+_VISIBLE_DEVICES|CUDA_DEVICE_ORDER|GPU_DEVICE_ORDINAL"
    rb"|(JOBYARD|SLURM|SLURMD|NCCL|GLOO|UCX|FI)_\w+"
)
# These lead to the host's programs and libraries, which would not be there, or would not fit the image.
_OF_THE_HOST = re.compile(rb"\w*PATH|LD_\w+|PYTHONHOME|VIRTUAL_ENV|BASH_\S+|ENV|XDG_\w+|TMP(DIR)?|LANG|LC_\w+")
_PIECE = 100_000  # No variable may hold 128 kB.
# It goes by the warden's report, since a runtime that is terminated may exit with 0.
_ONCE = f"""\
trap 'chmod -R u+rwX -- "$JOBYARD_SCRATCH"; rm -rf -- "$JOBYARD_SCRATCH"' EXIT
orders=
for name in "${{!JOBYARD_ORDERS_@}}"; do orders+=${{!name}}; unset "$name"; done
eval "$1"
exec 5>&1
report=$(printf %s "$orders" | "${{@:2}}" 3<&0 4>&1 </dev/null >/dev/null 6>&1 7>&1) || :
[[ $report =~ ([0-9]+)$ ]] || exit {warden.NOT_STARTED}
exit "${{BASH_REMATCH[1]}}"
"""


def stored_at(folder: Path | str) -> Stored:
    stored = files.read(Path(folder, NOTE), Stored)
    if not stored:
        raise InvalidJob(f"the job's image is no longer in {folder}. Submit the job again.")
    return stored


def stamp_of(file: Path | str) -> list[int]:
    status = os.stat(file)
    return [status.st_size, status.st_mtime_ns]


class AttemptContainer(Container):
    def __init__(self, run: Run, attempt: int) -> None:
        self._run = run
        self._attempt = attempt
        self._stored = stored_at(run.intent["environments"]["image"]["path"])
        if "stamp" in self._stored and stamp_of(self._stored["source"]) != self._stored["stamp"]:
            raise InvalidJob(f"image: {self._stored['source']} has changed since the job was submitted.")
        self._runtime = runtime_named(self._stored["runtime"])
        self.preparation = self._runtime.preparation(self._stored)
        self.residents = self._runtime.residents
        self.has_own_session = self._runtime.has_own_session

    def lay_out(self, scratch: Path) -> None:
        run, attempt, host = self._run, self._attempt, os.uname().nodename
        intent, spec = run.intent, run.intent["spec"]
        run.done_file(attempt).parent.mkdir(exist_ok=True)
        mounts = [
            same(starting_folder(intent)),
            *given("jobyard_container.mounts", intent["site"].get("container", {}).get("mounts", []), host),
            *given("mounts", spec.get("mounts", []), host),
            *(
                same(each["path"], is_read_only=True)
                for name, each in intent["environments"].items()
                if name != "image"
            ),
            same(intent["job_dir"]),
            same(run.host_file(attempt), is_read_only=True),
            same(run.done_file(attempt).parent),
            *([same(run.attachment, is_read_only=True)] if "_attachment" in spec else []),
        ]
        self._needs = Needs(view(mounts, own_folders(run), scratch), spec.get("resources", {}).get("gpus"))

    def variables(self, outside: Mapping[bytes, bytes], of_job: Mapping[str, str]) -> dict[bytes, bytes]:
        of_task = set(map(as_bytes, self._run.intent.get("environment", ())))
        inherited = {name: value for name, value in outside.items() if _INHERITED.fullmatch(name) or name in of_task}
        of_site = environment(self._run.intent["site"]["env"], {})
        return _less_hosts_own(environment(of_job, inherited), of_site, self._run.intent["spec"])

    def command(self, argv: list[str]) -> list[str]:
        options = self._run.intent["site"].get("container", {}).get("args", [])
        return self._runtime.command(self._stored, self._needs, options, argv)


def _less_hosts_own(variables: Mapping[bytes, bytes], of_host: Mapping[bytes, bytes], spec: Spec) -> dict[bytes, bytes]:
    of_job = set(map(as_bytes, spec.get("env", ())))
    unfit = {name for name in of_host.keys() - of_job if _OF_THE_HOST.fullmatch(name)}
    return {name: value for name, value in variables.items() if name not in unfit or value != of_host[name]}


def for_build(wanted: Wanted, own: Prepared, launch: Launch, folders: list[Path]) -> Launch:
    site = wanted.site
    # What is missing may be on the compute nodes alone.
    mounts = []
    for typed in (*site.get("container", {}).get("mounts", []), *wanted.spec.get("mounts", [])):
        with contextlib.suppress(InvalidJob):
            mounts += given("mounts", [typed], wanted.host)
    inside = _less_hosts_own(launch.environment, environment({**login.variables(), **site["env"]}, {}), wanted.spec)
    inner = launch._replace(environment=inside)
    return once(stored_at(own["path"]), site, inner, [*mounts, *map(same, folders)], outside_variables(site, {}))


def once(stored: Stored, site: Site, launch: Launch, mounts: list[Mount], outside: dict[str, str]) -> Launch:
    """A command that runs `launch` in the image, and has its output and exit code."""
    runtime, captured = runtime_named(stored["runtime"]), login.captured()
    scratch = Path(tempfile.mkdtemp(prefix="jobyard-container-once-"))
    needs = Needs(view(mounts, [], scratch), gpus=0)
    argv = runtime.command(stored, needs, site.get("container", {}).get("args", []), warden.command("once"))
    orders = warden.orders(launch.argv, launch.environment, str(launch.folder), captured.umask if captured else 0o22)
    variables = environment({**outside, "JOBYARD_SCRATCH": str(scratch)}, {})
    for start in range(0, len(orders), _PIECE):
        variables[b"JOBYARD_ORDERS_%09d" % start] = orders[start : start + _PIECE]
    return Launch([*command_line.bash(_ONCE), "once", runtime.preparation(stored), *argv], variables, Path("/"))
