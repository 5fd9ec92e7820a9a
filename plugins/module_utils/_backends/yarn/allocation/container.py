"""The supervisor in a YARN container: it follows the application master through one attempt."""

from __future__ import annotations

import os
import signal
import sys
import tarfile
from pathlib import Path

from ...._job.errors import JobError
from ...._job.types import Intent, Outcome
from ...._programs.registry import saved_outputs
from ...._store import job_dir, outputs
from ...._store.store import Run
from ...._supervisor import sentinel
from ...._supervisor.follower import Follower
from ...._supervisor.keeper import Keeper
from ...._supervisor.membership import Membership
from ..types import Members
from .context import TIMEOUT, ContainerContext, with_retries


def supervise(attempt: str, node: str, task: str | None = None) -> None:
    """What goes wrong outside the attempt reaches the master as the last line of stderr, which YARN quotes."""
    try:
        context = ContainerContext()
        _supervise(context, context.run if task is None else context.run.one_task(int(task)), int(attempt), int(node))
    except (JobError, OSError) as error:
        sys.exit(str(error))


def _supervise(context: ContainerContext, run: Run, attempt: int, node: int) -> None:
    staging = context.staging.of(run)
    run.path.mkdir(exist_ok=True)
    context.longest_call = 120
    if not run.intent["is_scratch"] and not job_dir.mark_of(context.run.intent).exists():
        sys.exit(f"{run.intent['data_root']} is not shared with this node. Mend jobyard_data, or leave it out.")
    with_retries(context.read_secrets, context.timeouts["arrive"])
    members = with_retries(lambda: staging.read_json(staging.members(attempt), Members), context.timeouts["arrive"])
    membership = Membership(
        node, members["hosts"], members["hosts"], leader_port=members["port"], master=members["master"]
    )
    membership = membership._replace(leader_listens_on=members["listens_on"])

    def follow() -> tuple[Outcome, bool | None]:
        # YARN kills the container's process group within a second, and someone must stay to stop the ranks.
        os.setsid()
        return Follower(run, membership, on_start=lambda: None).follow()

    with sentinel.posted():
        keeper = Keeper(run, context.host)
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

        with_retries(save, TIMEOUT)


def saves_outputs(intent: Intent) -> bool:
    return bool(intent["is_scratch"] and saved_outputs(intent["spec"]))


def _packed_outputs(run: Run) -> Path:
    root, path = job_dir.starting_folder(run.intent).resolve(), Path("outputs.tar")
    with tarfile.open(path, "w", dereference=True) as archive:
        for file in outputs.of_run(run, root, saved_outputs(run.intent["spec"]), [run.whole]).files:
            archive.add(root / file["name"], file["name"])
    return path
