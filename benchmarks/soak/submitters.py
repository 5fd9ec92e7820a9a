"""The two ways to submit: a session and the command. Each is a process of its own, so that it can be killed."""

import contextlib
import itertools
import json
import subprocess
import sys
import threading
import uuid
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

from support.user import command_lines

from .sites import SECRET_NAME, Site

Record = dict[str, Any]
_ERROR_OF_EXIT_CODE = {2: "InvalidJob", 3: "Conflict", 4: "Unreachable"}


class Answer(NamedTuple):
    record: Record | None = None
    error: str | None = None  # The name of jobyard's exception, or `killed`, or `crash`.
    text: str = ""


class Session:
    """It is started again by the first call after its death."""

    def __init__(self, site: Site, name: str, has_secret_in_extra_vars: bool = False) -> None:
        self.name = name
        self.frozen_until = 0.0
        self.process: subprocess.Popen[str] | None = None
        self._site = site
        self._arguments = [site.inventory(name), *([SECRET_NAME] if has_secret_in_extra_vars else [])]
        self._numbers = itertools.count()
        self._open_calls: dict[int, Future[Answer]] = {}
        self._lock = threading.Lock()

    def call(self, verb: str, name: str, **options: Any) -> Future[Answer]:
        future: Future[Answer] = Future()
        with self._lock:
            while not self.process or self.process.poll() is not None:
                self._start()
            number = next(self._numbers)
            self._open_calls[number] = future
            with contextlib.suppress(BrokenPipeError):  # The reader answers for it.
                print(json.dumps([number, {"verb": verb, "name": name, **options}]), file=self.process.stdin)
        return future

    def ssh_pids(self) -> list[int]:
        """Its masters and their clients."""
        folder = bytes(self._site.control_folder(self.name)) + b"/"
        return [int(pid) for pid, line in command_lines().items() if line.startswith(b"ssh") and folder in line]

    def close(self) -> None:
        if self.process:
            with contextlib.suppress(BrokenPipeError):
                self.process.stdin.close()
            self.process.wait()

    def _start(self) -> None:
        user, errors = self._site.user, self._site.folder / f"session-{self.name}.log"
        with errors.open("a") as stderr:
            self.process = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("session_main.py"), *self._arguments],
                cwd=user.folder,
                env=user.environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                text=True,
                bufsize=1,
                start_new_session=True,
            )
        self._open_calls = {}
        if not self.process.stdout.readline() and self.process.wait() > 0:
            raise RuntimeError(f"The session did not start:\n{errors.read_text()[-2000:]}")
        threading.Thread(target=self._read, args=(self.process, self._open_calls), daemon=True).start()

    def _read(self, process: subprocess.Popen[str], open_calls: dict[int, Future[Answer]]) -> None:
        for line in process.stdout:
            if line.endswith("\n"):
                number, reply = json.loads(line)
                open_calls.pop(number).set_result(Answer(**reply))
        answer = Answer(error="killed") if process.wait() < 0 else Answer(error="crash", text="the session has ended")
        with self._lock:
            for future in open_calls.values():
                future.set_result(answer)


class Command:
    """`jobyard run --detach`, which has been started."""

    def __init__(self, site: Site, job: dict[str, Any], again: bool) -> None:
        file = site.user.job(f"{uuid.uuid4().hex}.yml", **job)
        self.process = site.user.start("jobyard", "run", file, "--detach", "--json", *(["--again"] if again else []))
        self.answer: Future[Answer] = Future()
        threading.Thread(target=lambda: self.answer.set_result(self._awaited()), daemon=True).start()

    def _awaited(self) -> Answer:
        stdout, stderr = self.process.communicate()
        code = self.process.returncode
        if code < 0:
            return Answer(error="killed", text=stderr)
        if code in _ERROR_OF_EXIT_CODE and "Traceback" not in stderr:
            return Answer(error=_ERROR_OF_EXIT_CODE[code], text=stderr)
        try:
            (record,) = json.loads(stdout)
        except ValueError:
            return Answer(error="crash", text=stdout + stderr)
        return Answer(record, text=stderr)
