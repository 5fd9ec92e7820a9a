"""A scheduler's commands, run in an environment that cannot mislead them."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
import shutil
import subprocess
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..._job.errors import Unreachable
from ..._job.types import Site
from ..._machine import login
from ..._machine.processes import MARKER
from ..base import Unavailable

if TYPE_CHECKING:
    from ..._machine.login_shell import Login


class Silence(Unreachable):
    """The scheduler gave no answer. That says nothing about any job."""


class Interrupted(Silence):
    """A signal ended the command. In a job, the scheduler's signals also reach the supervisor's own commands."""


class Answer(NamedTuple):
    exit_code: int | None  # None if it was killed for taking too long.
    stdout: str
    stderr: str

    @property
    def was_killed(self) -> bool:
        """By us, by a signal, or within a site's wrapper."""
        return self.exit_code is None or self.exit_code < 0 or 124 <= self.exit_code < 255

    @property
    def words(self) -> str:
        return (self.stderr.strip() or self.stdout.strip() or "no answer")[-2000:]


class Commands:
    label: str  # The scheduler's name in a sentence.
    submit_command: str
    # Those that it sets in a job. An enclosing job's would shape the new one.
    own_variables: re.Pattern[str]
    never_passed: tuple[str, ...] = ()
    # Those that say which cluster is meant. The first names a file or folder.
    locating_variables: tuple[str, ...]

    def __init__(self, site: Site, hidden: Iterable[str] = (), as_login: Login | None = None) -> None:
        """`as_login` takes the place of this call's own environment, umask and limits."""
        self.site = site
        self._as_login = as_login
        # Secrets are among them: a scheduler may be handed the environment, and some sites keep that in accounting.
        self._hidden = {*hidden, *self.never_passed, "JOBYARD_SENTINEL", MARKER}
        # A supervisor changes its environment later, and a call may yet capture the login's.
        self._inherited = {**login.variables(), **site.get("scheduler_variables", {})}
        self._answers: dict[tuple[str, ...], str] = {}

    @property
    def environment(self) -> dict[str, str]:
        return self.environment_with(())

    def environment_for(self, command: str) -> dict[str, str]:
        return self.environment

    def environment_with(self, own_to_keep: Container[str]) -> dict[str, str]:
        source = self._as_login or login.captured()
        inherited = source.variables if source else self._inherited
        kept = {
            name: value
            for name, value in inherited.items()
            if name in own_to_keep or not self.own_variables.match(name)
        }
        # Debian's profile sets PATH afresh, and so may lose a scheduler that sshd or ~/.bashrc had put there.
        found = shutil.which(self.submit_command)
        if found and not shutil.which(self.submit_command, path=kept.get("PATH")):
            kept["PATH"] = kept.get("PATH", os.defpath) + os.pathsep + os.path.dirname(found)
        return {name: value for name, value in {**kept, **self.site["env"]}.items() if name not in self._hidden}

    def run(self, argv: list[str], timeout: float = 60, folder: Path | None = None, script: str = "") -> Answer:
        try:
            result = subprocess.run(
                [word.encode(errors="surrogateescape") for word in argv],
                env=self.environment_for(argv[0]),
                cwd=folder,
                input=script.encode(errors="surrogateescape"),
                capture_output=True,
                timeout=timeout,
                # sbatch, for one, hands its umask and limits on to the job.
                preexec_fn=self._as_login.impose if self._as_login else login.before_exec(),
            )
        except subprocess.TimeoutExpired:
            return Answer(None, "", f"{argv[0]} gave no answer in {timeout:g}s")
        except OSError as error:
            advice = f"Is this a {self.label} login node? The login profile or jobyard_env can set its PATH."
            raise Unavailable(f"{argv[0]} cannot be run on {os.uname().nodename}: {error.strerror}. {advice}") from None
        return Answer(result.returncode, result.stdout.decode(errors="replace"), result.stderr.decode(errors="replace"))

    def ask(self, *argv: str, timeout: float = 60) -> str:
        try:
            answer = self.run(list(argv), timeout)
        except Unavailable as error:
            raise Silence(str(error)) from None
        if answer.exit_code != 0:
            kind = Interrupted if answer.was_killed and answer.exit_code is not None else Silence
            raise kind(f"{self.label} does not answer ({self.cause_in(answer)})")
        return answer.stdout

    def cause_in(self, answer: Answer) -> str:
        """The line that says why a command has failed."""
        return answer.words.splitlines()[-1]

    def ask_once(self, *argv: str, timeout: float = 60) -> str:
        """For the cluster's settings, which the many jobs of one call would each ask for."""
        if argv not in self._answers:
            self._answers[argv] = self.ask(*argv, timeout=timeout)
        return self._answers[argv]

    def unreadable(self, shown: str) -> Silence:
        """For a command that has exited with 0, but has printed something other than its answer."""
        return Silence(f"{self.label} does not answer ({' '.join(shown.split())[-200:]})")

    @contextlib.contextmanager
    def reading(self, command: str) -> Iterator[None]:
        """A reply with a missing or strange field is no answer. If its job were left out, that would pass for gone."""
        try:
            yield
        except (LookupError, TypeError, ValueError) as error:
            raise self.unreadable(f"jobyard cannot read what {command} has printed: {error!r}") from None


def user_name() -> str:
    return pwd.getpwuid(os.getuid()).pw_name
