"""Jobs that sbatch would accept and then not run as they are written, and advice for those that it refuses."""

from __future__ import annotations

import re
from pathlib import Path

from ..._job.batch_script import script_of
from ..._store import after
from ..._store.store import Run
from ..base import Refused
from . import directives, feeding, time_limits
from .batch import Batch
from .commands import Commands
from .options import Options, count

_FIRST_TO_MAKE_LOG_FOLDERS = 23
_CONTAINER_OPTIONS = ("container", "container-image", "container-name")


def check(run: Run, batch: Batch, commands: Commands) -> None:
    options, folder = batch.options, batch.working_folder()
    if "test-only" in options:
        raise Refused("slurm: with --test-only, sbatch would submit nothing. Remove it, and use --check.")
    asked = {*options, "container"} if commands.environment.get("SBATCH_CONTAINER") else set(options)
    for_container = sorted(asked.intersection(_CONTAINER_OPTIONS))
    if for_container:
        raise Refused(
            f"slurm: --{for_container[0]} would put jobyard's supervisor into the container. "
            "Give the option to srun instead, in slurm.script or in a run of one node."
        )
    # Slurm would run the job in /tmp, and call it a success.
    if "chdir" in options and Path(str(options["chdir"])).is_absolute() and not folder.is_dir():
        raise Refused(f"slurm: the job's --chdir, {folder}, is not a folder.")
    for other in after.awaited(run):
        if Batch(other).options.get("clusters") != options.get("clusters"):
            raise Refused(f"after: {other.job.name} has other --clusters, and Slurm cannot wait across them.")
    log_folder = batch.log_folder_with_id()
    if log_folder and commands.release() < _FIRST_TO_MAKE_LOG_FOLDERS:
        raise Refused(
            f"slurm: the log folder {log_folder} is named after the job's id, and this release of Slurm fails a "
            "job whose log folder is missing. Put the id into the file's name instead."
        )
    if run.matrix and "array" in options:
        raise Refused("matrix: a sweep goes out as job arrays, so it cannot have an --array of its own.")
    if not script_of(run.intent["spec"]):
        _check_options_of_run(options)
        _check_text_of_run(run.intent["spec"].get("run"))
    for name in ("output", "error"):
        if re.match(r"~.*/|.*\$.*/", str(options.get(name, ""))):
            raise Refused(f"slurm: sbatch expands neither ~ nor $ in --{name}={options[name]}. Write it in full.")
    time_limits.check_checkpoint(run.intent["spec"], options)


def _check_options_of_run(options: Options) -> None:
    nodes = count(options, "nodes")
    if count(options, "ntasks", nodes) < nodes:
        raise Refused(
            f"slurm: with --ntasks={options['ntasks']}, Slurm would give it fewer than {nodes} nodes. "
            "Ask for at least one task on each, or write ntasks: false."
        )
    if "input" in options:
        raise Refused(f"slurm: --input does not reach `run`. Redirect it there, as in: PROGRAM < {options['input']}")


def _check_text_of_run(run: str | list[str] | None) -> None:
    if isinstance(run, str) and re.search(r"^#SBATCH\s", "\n".join(directives.header_of(f"#!\n{run}")), re.MULTILINE):
        raise Refused("run: sbatch never sees its #SBATCH lines. Save it as a file, and name that in slurm.script.")


def with_advice(failure: Exception, run: Run) -> Exception:
    spec = run.intent["spec"]
    has_one_node = "nodes" not in spec and not script_of(spec) and Batch(run).options.get("nodes") == "1"
    if has_one_node and re.search("node configuration is not|invalid number of nodes", str(failure)):
        return Refused(f"{failure}\nThe job has one node. If it needs more, write nodes, and `run` starts on each.")
    limit = feeding.limit_in(failure)
    if not limit:
        return failure
    advice = "Submit it again when other jobs have ended, or choose another account, QOS or partition."
    if "array" in Batch(run).options:
        advice += " Each task of --array counts; a matrix would go out in pieces instead."
    return Refused(f"{failure}\n{limit} leaves no room for it. {advice}")
