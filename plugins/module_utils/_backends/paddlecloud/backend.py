"""PaddleCloud, through the user's client.

No supervisor runs there, so nothing stops a request that arrives late. The submitter therefore takes the run's claim
itself, just before it sends. Whoever finds that claim knows that the job may exist, and has to seek it by its key.
"""

from __future__ import annotations

import contextlib
import shlex
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from ..._job.errors import InvalidJob, Unreachable
from ..._job.typed import NotRequired, TypedDict
from ..._job.types import Cause, Claim, IntentChanges, Receipt, Site, State, Status
from ..._store import files, job_dir
from ..._store.store import Run
from ..base import Backend, Refused, Unavailable, Unclear, folder_of_host
from . import job_conf, train
from .client import Client, Silence
from .replies import Reply
from .upload import Upload
from .watch import Watch

_UPLOAD_TIMEOUT = 3600
_SEARCH_PAUSES = (0, 1, 2, 4)
_FOLLOWING_INTERVALS = (2, 30)
# How long one who follows a run goes on with its last known state.
_SILENCE_TIMEOUT = 600


class _Sending(TypedDict):
    """The submitter's claim. Unlike a supervisor's, its receipt cannot have an id yet."""

    receipt: dict[Literal["native_id"], None]


class _Copies(TypedDict):
    problems: list[str]  # With the killing of those that the client has sent twice.


class _Heard(TypedDict):
    """The service's last answer about a run."""

    asked_at: float
    status: Status
    last_state: State  # Before any silence.
    silent_since: NotRequired[float]


class PaddleCloud(Backend):
    passes_environment = False
    needs_end_watcher = True

    def __init__(self, site: Site, is_following: bool = False) -> None:
        super().__init__(site, is_following)
        self._asked: set[Path] = set()

    def target_folder(self, host: str) -> str:
        return folder_of_host("paddlecloud", host)

    def plan(self, run: Run) -> IntentChanges:
        Client(run).program()
        train.arguments(run.intent, "", "", [])
        nodes = int(run.intent["spec"].get("nodes", 1))  # The descriptor refuses "all".
        # JOB_DIR only gathers the upload here, so nothing of an earlier run may be in it.
        return {"nodes": nodes, "job_dir": f"{run.intent['job_dir']}-{run.number}"}

    def warnings(self, run: Run) -> list[str]:
        settled = run.intent["spec"]["_paddlecloud"]
        warnings = list(settled["warnings"])
        conf = job_conf.entries(settled["job_conf"])
        if conf.get(job_conf.REUSE_OUTPUT, "").lower() not in ("", "false", "0"):
            path = conf.get("output_path") or "the output path"
            warnings.append(f"{job_conf.REUSE_OUTPUT} is on, so PaddleCloud deletes {path} first.")
        if Client(run).shows_keys:
            warnings.append(
                "ak and sk go on the client's command line, where other users of its host can see them. "
                "Leave them out to use the client's own configuration."
            )
        copies = run.attempt(1).read("copies", _Copies)
        return [*warnings, *copies["problems"]] if copies else warnings

    def request(self, run: Run) -> dict[str, object]:
        upload = Upload(run)
        parts = {
            "command": shlex.join(Client(run).argv(upload.arguments())),
            "job_conf": upload.job_conf,
            "script": upload.script,
        }
        return {name: text.encode(errors="replace").decode() for name, text in parts.items() if text}

    def check_submit(self, run: Run, secrets: dict[str, str]) -> None:
        """The service has no dry run, so this ends with its answer to a listing."""
        run.keep_secrets(secrets)
        client = Client(run)
        probe = _probe(client)
        if probe.complaint:
            raise Refused(f"PaddleCloud refuses these settings: {client.words_of(probe)}")
        with _gathered(run, client) as (upload, _):
            upload.arguments()

    def submit(self, run: Run) -> Receipt:
        client = Client(run)
        watch = Watch(run, client)
        try:
            probe = _probe(client)
            job_id = self._settle(run, client, watch, self._send(run, client), probe)
        except (Refused, Unavailable) as error:
            run.attempt(1).publish("unsent", {})
            raise type(error)(f"The submit stage failed. {error}") from None
        if run.is_cancelled():  # Whoever cancelled it had no id to kill.
            with contextlib.suppress(Refused, Unreachable):
                watch.kill()
        return {"native_id": job_id}

    def _send(self, run: Run, client: Client) -> Reply:
        with _gathered(run, client) as (upload, folder):
            if not run.attempt(1).publish("claim", _Sending(receipt={"native_id": None})):
                raise Refused("The run was cancelled before it was sent.")
            return client.call(*upload.arguments(), folder=folder, timeout=_UPLOAD_TIMEOUT)

    def _settle(self, run: Run, client: Client, watch: Watch, reply: Reply, probe: Reply) -> str:
        """Give the job's id. The list counts whatever the reply says, which may be to the last of several copies."""
        job_id, words = reply.field("jobId"), client.words_of(reply)
        # What the client said of a mere listing too, as of wrong keys, has not come from sending the job.
        is_refused = reply.refusal or (reply.complaint and reply.complaint == probe.complaint)
        if job_id:
            watch.adopt(job_id)
        for pause in _SEARCH_PAUSES[:1] if job_id or is_refused else _SEARCH_PAUSES:
            time.sleep(pause)
            try:
                problems = watch.sweep()
            except Unreachable as error:
                problems = [f"The client may have sent the job twice, and that could not be checked. {error}"]
            if adopted := watch.job_id:
                run.attempt(1).publish("copies", _Copies(problems=problems))
                return adopted
        if is_refused:
            raise Refused(f"PaddleCloud refused the job: {words}")
        run.attempt(1).publish("unclear", Cause(message=words))
        raise Unclear(
            f"The submit stage left it unclear whether PaddleCloud took the job: {words}\n"
            f"No job {train.job_name(run.intent)} was found there. `jobyard status` seeks it again; "
            "if you are sure that there is none, `jobyard cancel --force` frees the name."
        )

    def take_claim(self, run: Run) -> Claim:
        return {} if run.attempt(1).has("unsent") else super().take_claim(run)

    def find(self, run: Run) -> Receipt | None:
        return None  # Without the submitter's claim nothing was sent, and with it `poll` does the seeking.

    def poll(self, runs: list[Run]) -> list[Status | None]:
        return [self._poll(run) for run in runs]

    def _poll(self, run: Run) -> Status:
        watch, note = Watch(run, Client(run)), run.path / "heard.json"
        try:
            heard = files.read(note, _Heard)
            if heard and 0 <= time.time() - heard["asked_at"] < self._interval(watch, note in self._asked):
                return heard["status"]
            self._asked.add(note)
            heard = self._ask(watch, heard)
            files.replace(note, heard)
        except (Unreachable, OSError) as error:
            return {"state": "unknown", "message": str(error)}
        return heard["status"]

    def _interval(self, watch: Watch, is_repeat: bool) -> float:
        """Each question starts the client, so one who keeps asking is answered from the last for a while."""
        if not self.is_following:
            return 1 if is_repeat else 0
        shortest, longest = _FOLLOWING_INTERVALS
        return min(max(shortest, watch.age() / 20), longest)

    def _ask(self, watch: Watch, heard: _Heard | None) -> _Heard:
        try:
            status = watch.status()
        except (Silence, Unavailable) as silence:
            since = (heard.get("silent_since") if heard else None) or time.time()
            rides_it_out = self.is_following and watch.job_id and time.time() - since < _SILENCE_TIMEOUT
            state = heard["last_state"] if heard else "pending"
            status = {"state": state if rides_it_out else "unknown", "message": str(silence)}
            return {"asked_at": time.time(), "status": status, "last_state": state, "silent_since": since}
        return {"asked_at": time.time(), "status": status, "last_state": status["state"]}

    def cancel(self, run: Run, force: bool) -> None:
        if run.attempt(1).has("claim") and not force:  # The service has no harder way to end a job.
            Watch(run, Client(run)).kill()

    def gather_outputs(self, run: Run) -> Path:
        raise InvalidJob("outputs: nothing can be fetched from PaddleCloud's nodes. Look in the job's output_path.")


def _probe(client: Client) -> Reply:
    # The client repeats a request by itself, so its own failure to connect would not show that none arrived.
    probe = client.list_by_name()
    if probe.is_network_trouble:
        raise Unavailable(f"PaddleCloud does not answer, so nothing was sent: {client.words_of(probe)}")
    return probe


@contextlib.contextmanager
def _gathered(run: Run, client: Client) -> Iterator[tuple[Upload, Path]]:
    with contextlib.ExitStack() as stack:
        try:
            job_dir.fill(run)
            upload, folder = Upload(run), stack.enter_context(client.private_folder())
            upload.write(folder)
        except OSError as error:
            raise Refused(f"The files cannot be gathered: {error}.") from None
        yield upload, folder
