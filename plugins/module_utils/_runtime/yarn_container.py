"""The supervisor in a YARN container: it follows the application master through one attempt."""

from __future__ import annotations

import os
import signal
import sys
import tarfile
from pathlib import Path
from typing import Any

from .._job import job_dir, outputs
from .._job.errors import JobError
from .._job.store import Run
from .._supervisor.follower import Follower
from .._supervisor.keeper import Keeper
from .._supervisor.seat import Seat
from . import sentinel
from .yarn_place import PATIENCE, Place, patiently


def supervise(attempt: str, node: str, task: str | None = None) -> None:
    """What goes wrong outside the attempt reaches the master as the last line of stderr, which YARN quotes."""
    try:
        place = Place()
        _supervise(place, place.run if task is None else place.run.one_task(int(task)), int(attempt), int(node))
    except (JobError, OSError) as error:
        sys.exit(str(error))


def _supervise(place: Place, run: Run, attempt: int, node: int) -> None:
    staging = place.staging.of(run)
    run.path.mkdir(exist_ok=True)
    place.longest_call = 120
    if not run.intent["is_scratch"] and not job_dir.mark_of(place.run.intent).exists():
        sys.exit(f"{run.intent['data_root']} is not shared with this node. Mend jobyard_data, or leave it out.")
    patiently(place.read_secrets, place.timeouts["arrive"])
    seats = patiently(lambda: staging.read_json(staging.seats(attempt)), place.timeouts["arrive"])
    seat = Seat(node, seats["hosts"], seats["hosts"], leader_port=seats["port"], master=seats["master"])
    seat = seat._replace(leader_listens_on=seats["listens_on"])

    def follow() -> tuple[dict[str, Any], bool | None]:
        # YARN kills the container's process group within a second, and someone must stay to stop the ranks.
        os.setsid()
        return Follower(run, seat, on_start=lambda: None).follow()

    with sentinel.posted():
        keeper = Keeper(run, place.host)
        outcome, _ = keeper.guard(follow)
    if outcome.get("reason") == "lost":
        if keeper.was_terminated:  # Any other code would replace the NodeManager's own, which says why it sent TERM.
            sys.exit(128 + signal.SIGTERM)
        sys.exit(outcome["message"])
    if saves_outputs(run.intent):
        archive = _packed_outputs(run)

        def save() -> None:
            with archive.open("rb") as file:
                staging.hdfs.write_once(staging.outputs(attempt, node), file)

        patiently(save, PATIENCE)


def saves_outputs(intent: dict[str, Any]) -> bool:
    return bool(intent["is_scratch"] and intent["spec"].get("outputs"))


def _packed_outputs(run: Run) -> Path:
    root, path = job_dir.starting_folder(run.intent).resolve(), Path("outputs.tar")
    with tarfile.open(path, "w", dereference=True) as archive:
        for file in outputs.of_run(run, root, run.intent["spec"]["outputs"], [run.whole]).files:
            archive.add(root / file["name"], file["name"])
    return path
