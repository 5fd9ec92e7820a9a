"""What a shell starts in: the folder, variables and limits of the node's ranks, or what can be had of them without."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from .._environments.descriptor import Container
from .._environments.registry import container_of, environments_of
from .._environments.site_setup import as_text, run_setup
from .._job.errors import InvalidJob
from .._machine import login, processes
from .._programs import variables
from .._programs.shell.command_line import State
from .._store.job_dir import starting_folder
from .._store.logs import Masker, harmless
from .._supervisor import rank_note, sentinel
from .place import Place

# By these the supervisor would stop and measure the shell as the job's, and a program could mark the job as done.
_OF_THE_JOB_ALONE = tuple(map(os.fsencode, (processes.MARKER, sentinel.MARKER, "JOB_DONE_FILE")))


class Surroundings(NamedTuple):
    environment: dict[bytes, bytes]
    state: State
    container: Container | None
    outside: dict[bytes, bytes]  # What the container's runtime runs with.
    is_complete: bool  # The environment holds the image's own variables too.
    activation: str  # Bash that has yet to run, inside the container.
    remarks: list[str]
    has_reserved_gpus: bool = False  # They go to the next job when the attempt ends.


def surroundings_at(place: Place) -> Surroundings:
    ranks = rank_note.find(place.run, place.attempt, place.node) if place.is_running else None
    if ranks is None:
        return _rebuilt(place)
    environment, outside = _less_marks(ranks.environment), _less_marks(ranks.outside)
    has_gpus = "gpu_pool" in place.run.intent
    remarks = ["This shell has the job's GPUs, so it ends when the job does."] if has_gpus else []
    return Surroundings(environment, ranks.state, _container(place), outside, ranks.is_complete, "", remarks, has_gpus)


def _less_marks(environment: dict[bytes, bytes]) -> dict[bytes, bytes]:
    return {name: value for name, value in environment.items() if name not in _OF_THE_JOB_ALONE}


def _container(place: Place) -> Container | None:
    kind = container_of(place.run.intent["spec"])
    if not kind:
        return None
    begun = [number for number in range(1, place.attempt + 1) if place.run.host_file(number).exists()]
    if not begun:
        raise InvalidJob("The job has never started here, so its container cannot be laid out.")
    return kind.container(place.run, begun[-1])


def _rebuilt(place: Place) -> Surroundings:
    """The job's own `setup` is not run, since it may download, build or delete."""
    run, remarks, without_gpus = place.run, [], {}
    intent, spec, secrets = run.intent, run.intent["spec"], run.secrets()
    of_job = {**variables.of_job(intent, secrets), "JOB_ATTEMPT": str(place.attempt)}
    if "gpus" in spec.get("resources", {}) and not place.is_in_allocation:
        remarks.append("CUDA_VISIBLE_DEVICES is empty, since no GPU is reserved for this shell.")
        without_gpus = {b"CUDA_VISIBLE_DEVICES": b""}  # It comes last, since jobyard_setup may export the host's.
    if "setup" in spec:
        remarks.append("The job's own setup has not been run for this shell.")
    if spec.get("secrets") and not secrets:
        remarks.append("The job's secrets were deleted when it ended.")
    folder = starting_folder(intent) if starting_folder(intent).is_dir() else Path(intent["job_dir"])
    activation = "\n".join(filter(None, (each.activation(run) for each in environments_of(spec))))
    container, inherited = _container(place), _less_marks(variables.environment(login.variables(), {}))
    if not container:
        environment, state = _set_up(place, activation, variables.environment(of_job, inherited), folder)
        return Surroundings({**environment, **without_gpus}, state, None, {}, True, "", remarks)
    # As for the ranks: the job's own PATH or HOME would break the runtime.
    given = {**intent["site"]["env"], "JOB_NAME": intent["name"], "JOB_DIR": intent["job_dir"]}
    outside, state = _set_up(place, container.preparation, variables.environment(given, inherited), folder)
    inside = {**container.variables(outside, of_job), **without_gpus}
    return Surroundings(inside, state._replace(folder=folder), container, outside, False, activation, remarks)


def _set_up(place: Place, then: str, environment: dict[bytes, bytes], folder: Path) -> tuple[dict[bytes, bytes], State]:
    os.chdir(folder)
    setup = run_setup(f"{place.run.intent['site'].get('setup', '')}\n{then}", as_text(environment))
    if setup.variables is None or setup.state is None:
        said = Masker(place.run.secrets().values()).feed(setup.output, last=True)[-2000:].decode(errors="replace")
        raise InvalidJob(f"jobyard_setup or the job's environment fails on this host:\n{harmless(said).strip()}")
    return variables.environment(setup.variables, {}), setup.state
