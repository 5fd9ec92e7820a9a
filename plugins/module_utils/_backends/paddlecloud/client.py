"""The user's `paddlecloud` client, run with one run's settings and keys.

It refuses any flag that it does not know, so each call has the form that public scripts use. Only `train` has --json.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..._job.errors import Unreachable
from ..._machine.processes import heritable_environment
from ..._programs.variables import as_bytes
from ..._store.store import Run
from ..base import Unavailable
from . import train
from .credentials import Credentials
from .replies import Listed, Reply

_TIMEOUT = 60
# The service is on an inner network, which a proxy to the outside does not reach. PaddleRec drops them too.
_PROXIES = ("http_proxy", "https_proxy")
# Other users can read a command line, but not what Python adds to sys.argv. The client's Python may be 2.7.
_ADD_KEYS_AND_RUN = """
import json, os, runpy, sys
client, job = sys.argv[1:3]
sys.argv[:3] = [client, job] + [str(word) for word in json.loads(os.environ.pop("JOBYARD_KEY_OPTIONS"))]
sys.path[:] = [folder or os.path.dirname(os.path.realpath(client)) for folder in sys.path]
runpy.run_path(client, run_name="__main__")
"""


class Silence(Unreachable):
    """PaddleCloud gave no usable answer. That says nothing about any job."""


class Client:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._settings = train.settings_of(run.intent)
        inherited = {name: value for name, value in heritable_environment().items() if name.lower() not in _PROXIES}
        self._environment = {**inherited, **run.intent["site"]["env"]}
        home = Path(self._environment.get("HOME") or Path.home())
        self.credentials = Credentials(self._settings, run.secrets(), home)

    def program(self) -> str:
        typed = self._settings["client"]
        path = str(Path.home() / os.path.expanduser(typed)) if "/" in typed else typed
        found = shutil.which(path, path=self._environment.get("PATH"))
        if not found:
            raise Unavailable(
                f"The client {typed} is missing on {os.uname().nodename}, or is not executable. "
                "Install it, or give its path as paddlecloud.client."
            )
        return os.path.abspath(found)

    def argv(self, arguments: list[str]) -> list[str]:
        return [self.program(), "job", *self.credentials.arguments(), *arguments]

    @property
    def shows_keys(self) -> bool:
        return self.credentials.go_by_argv and not self._python()

    def _python(self) -> list[str] | None:
        """How the client's #! line starts Python, if it does."""
        with contextlib.suppress(OSError, Unavailable), open(self.program(), "rb") as file:
            line = os.fsdecode(file.readline(256)).strip()
            if re.match(r"#!.*\bpython[0-9.]*( |$)", line):
                return line[2:].split(maxsplit=1)
        return None

    @contextlib.contextmanager
    def private_folder(self) -> Iterator[Path]:
        """For files that hold credentials. What a killed call leaves there goes when the run ends."""
        self._run.private.mkdir(mode=0o700, exist_ok=True)
        folder = tempfile.mkdtemp(dir=self._run.private)
        try:
            yield Path(folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def call(self, *arguments: str, folder: Path | None = None, timeout: float = _TIMEOUT) -> Reply:
        """Raises Unavailable only if the client was not started."""
        argv, environment = self.argv(list(arguments)), dict(self._environment)
        python = self._python() if self.credentials.go_by_argv else None
        if python:
            environment["JOBYARD_KEY_OPTIONS"] = json.dumps(self.credentials.arguments())
            argv = [*python, "-c", _ADD_KEYS_AND_RUN, self.program(), "job", *arguments]
        try:
            with self.private_folder() as home:
                if self.credentials.go_by_file:
                    self.credentials.furnish(home)
                    environment["HOME"] = str(home)
                result = subprocess.run(
                    list(map(as_bytes, argv)),
                    env=environment,
                    cwd=folder or home,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=timeout,
                )
        except subprocess.TimeoutExpired:
            return Reply(None, "", f"the client gave no answer in {timeout:g}s")
        except OSError as error:
            raise Unavailable(f"The client {self.program()} cannot be started: {error.strerror}.") from None
        return Reply(result.returncode, result.stdout.decode(errors="replace"), result.stderr.decode(errors="replace"))

    def words_of(self, reply: Reply) -> str:
        # Cut after masking, or a part of a key could show.
        return self.credentials.masked(reply.words)[-2000:]

    def state(self, job_id: str) -> str:
        reply = self.call("state", job_id)
        state = reply.field("jobStatus")
        if not state:
            raise Silence(f"PaddleCloud gives no state for {job_id}: {self.words_of(reply)}")
        return state.lower()

    def log_addresses(self, job_id: str) -> dict[int, str]:
        addresses = self.call("info", job_id).log_addresses
        return {rank: self.credentials.masked(address) for rank, address in addresses.items()}

    def kill(self, job_id: str) -> str | None:
        """Return the reason if it is refused. Otherwise only the job's state tells whether it worked."""
        reply = self.call("kill", job_id)
        if reply.exit_code != 0 and not reply.complaint:
            raise Silence(f"PaddleCloud gives no answer to the kill of {job_id}: {self.words_of(reply)}")
        return self.words_of(reply) if reply.complaint else None

    def list_by_name(self) -> Reply:
        return self.call("list", "--job-name", train.job_name(self._run.intent))

    def copies(self) -> list[Listed]:
        """The jobs that have this run's key in their name."""
        reply = self.list_by_name()
        listing = reply.listing
        if listing is None:
            raise Silence(f"PaddleCloud gives no list of jobs: {self.words_of(reply)}")
        return [job for job in listing if train.job_name(self._run.intent) in job.name]
