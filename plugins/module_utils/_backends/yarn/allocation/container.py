"""The supervisor in a YARN container: it follows the application master through one attempt."""

from __future__ import annotations

import os
import signal
import sys
import tarfile
from pathlib import Path

from ...._job.errors import JobError
from ...._job.types import Intent, Outcome, YarnBlock
from ...._programs.registry import saved_outputs
from ...._store import job_dir, outputs
from ...._store.store import Run
from ...._supervisor import sentinel
from ...._supervisor.follower import Follower
from ...._supervisor.keeper import Keeper
from ...._supervisor.membership import Membership
from .. import shared_folder
from ..types import Members
from . import links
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
    if not run.intent["is_scratch"]:
        _check_is_shared(context.run.intent)
    _set_variables(run.intent["yarn"])
    with_retries(context.read_secrets, context.timeouts["arrive"])
    members = with_retries(lambda: staging.read_json(staging.members(attempt), Members), context.timeouts["arrive"])
    membership = Membership(
        node, members["hosts"], members["hosts"], leader_port=members["port"], master=members["master"]
    )
    membership = membership._replace(leader_listens_on=members["listens_on"], mirrors_log=True)

    def follow() -> tuple[Outcome, bool | None]:
        # YARN kills the container's process group within a second, and someone must stay to stop the ranks.
        os.setsid()
        follower = Follower(run, membership, on_start=lambda: None)
        _open_job_dir(run, node)
        return follower.follow()

    if run.intent.get("is_job_dir_open") and not job_dir.starts_elsewhere(run.intent):
        os.umask(0)  # A container that is killed cannot open its files afterwards.
    with links.in_job_dir(run, attempt, context.described["links"]), sentinel.posted():
        keeper = Keeper(run, context.host)
        outcome, _ = keeper.guard(follow)
    _open_job_dir(run, node)
    if outcome.get("reason") == "lost":
        if keeper.was_terminated:  # Any other code would replace the NodeManager's own, which says why it sent TERM.
            sys.exit(128 + signal.SIGTERM)
        sys.exit(outcome["message"])
    if saves_outputs(run.intent):
        archive = _packed_outputs(run)

        def save() -> None:
            with archive.open("rb") as file:
                staging.hdfs.write(staging.outputs(attempt, node), file)

        with_retries(save, TIMEOUT)


def _check_is_shared(intent: Intent) -> None:
    try:
        job_dir.mark_of(intent).stat()
    except FileNotFoundError:
        sys.exit(f"{intent['data_root']} is not shared with this node. Mend jobyard_data, or leave it out.")
    except PermissionError:
        sys.exit(f"{intent['job_dir']} is closed to the containers' account, uid {os.getuid()}. Mend jobyard_data.")


def _set_variables(settings: YarnBlock) -> None:
    if settings["auth"] == "simple":  # Hadoop's clients would go by the container's account.
        os.environ["HADOOP_USER_NAME"] = settings["user"]
    # A NodeManager gives every container the same HOME, by default /home/.
    home = os.path.expanduser(f"~{settings['user']}")
    if not (os.access(home, os.W_OK) and os.stat(home).st_uid == os.getuid()):
        home = os.path.abspath("home")
        os.mkdir(home, 0o700)
    os.environ["HOME"] = home


def _open_job_dir(run: Run, node: int) -> None:
    if run.intent.get("is_job_dir_open") and node == 0:
        shared_folder.open_own_files(Path(run.intent["job_dir"]))


def saves_outputs(intent: Intent) -> bool:
    return bool(intent["is_scratch"] and saved_outputs(intent["spec"]))


def _packed_outputs(run: Run) -> Path:
    root, path = job_dir.starting_folder(run.intent).resolve(), Path("outputs.tar")
    with tarfile.open(path, "w", dereference=True) as archive:
        for file in outputs.of_run(run, root, saved_outputs(run.intent["spec"]), [run.whole]).files:
            archive.add(root / file["name"], file["name"])
    return path
