"""Giving a user access to a run: here, or through its back end on one of its nodes."""

from __future__ import annotations

import contextlib
import os
import subprocess
from pathlib import Path

from .._backends.base import Backend, Launcher
from .._job.errors import InvalidJob, Unreachable
from .._job.messages import AccessRequest, Reply
from .._machine import login, processes
from .._operations import payload
from .._store import sharing
from .._store.store import Run, Store
from .place import Place
from .serving import serve


def access(backend: Backend, store: Store, request: AccessRequest) -> Reply:
    """It lasts for as long as the request's stream does."""
    run = _run_of(request)
    place = Place(run, request["attempt"], request["node"], request["is_running"])
    with contextlib.ExitStack() as stack:
        if request["is_shell"]:
            if not os.path.isdir(run.intent["job_dir"]):
                raise InvalidJob(
                    f"{run.intent['job_dir']} does not exist on {request['host']}: "
                    "the job has never started there, or its folder has been deleted."
                )
            login.capture(request["site"], request["host"])
            stack.enter_context(sharing.held(run.intent))
        attempt = run.attempt(place.attempt)
        launcher = backend.launcher(run, attempt, place.node, request["is_shell"]) if place.is_running else None
        if launcher:
            runtime = payload.install_runtime(store, request["runtime"])
            _launch(launcher, place, runtime, request["stream"])
        else:
            serve(place, request["stream"], request["stream"])
    return {}


def _run_of(request: AccessRequest) -> Run:
    run, params = Run(Path(request["run_path"])), request["point"]
    if params is None:
        return run
    if run.matrix:
        return run.one_task(run.matrix.index_of(params) or 0)
    return next(task for task in run.tasks() if task.params == params)


def _launch(launcher: Launcher, place: Place, runtime: Path, stream: int) -> None:
    """It is this call's runtime that runs there, since the run's own may be too old."""
    python, words = place.run.intent["python"], [str(place.run.path), str(place.attempt), str(place.node)]
    try:
        launched = subprocess.run(
            [*launcher.argv, python, "-IS", str(runtime), "access", *words],
            env={**launcher.environment, processes.GUEST_MARKER: os.urandom(8).hex()},
            cwd="/",
            stdin=stream,
            stdout=stream,
            stderr=subprocess.PIPE,
            preexec_fn=login.before_exec(),
        )
    except OSError as error:
        raise Unreachable(f"{launcher.argv[0]} cannot be run: {error.strerror}.") from None
    if launched.returncode:
        said = launched.stderr.decode(errors="replace").strip()[-2000:]
        raise Unreachable(
            f"{launcher.argv[0]} exited with {launched.returncode}; the job may have ended. {said}".strip()
        )
