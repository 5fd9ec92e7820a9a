"""Slurm's commands, run in an environment that cannot mislead them."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
from collections.abc import Container, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..._job.errors import Unreachable
from ..._job.types import Receipt, Site
from ..._machine import login
from ..._machine.processes import MARKER
from ..base import Refused, Unavailable, Unclear

if TYPE_CHECKING:
    from ..._machine.login_shell import Login

# Variables of an enclosing job would shape the new one, and a user's display preferences would hide jobs from us.
_SLURMS_OWN = re.compile(r"SLURM_(?!CONF|JWT|CLUSTERS)|SLURMD_|SQUEUE_|SCANCEL_|SINFO_|SACCT_|SRUN_CPUS_PER_TASK")
_NEVER_PASSED = ("SBATCH_WAIT", "SBATCH_ARRAY_INX", "JOBYARD_SENTINEL", MARKER)
_NEVER_SENT = re.compile(r"Unable to contact slurm controller \(connect failure\)|Could not establish a configuration")
_QUEUE_FULL = "submission failed: Resource temporarily unavailable"
_MAYBE_SENT = re.compile(
    r"Socket timed out|Zero Bytes|Unexpected message|Unable to contact|Connection (reset|refused)"
    r"|Communication \w+ fail|Transport endpoint|Broken pipe|backup controller in standby"
)
_SUBMITTED = re.compile(r"^(?:Submitted batch job )?([0-9]+)(?:(?:;| on cluster )(\S+))?[ \t\r]*$", re.MULTILINE)
_CLUSTER_NAME = re.compile(r"""^\s*ClusterName\s*=\s*["']?([\w.-]+)""", re.MULTILINE | re.IGNORECASE)
_CONF_FILES = ("/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf")
# With a full queue, sbatch tries for 121 s.
_SBATCH_TIMEOUT = 180


class Silence(Unreachable):
    """Slurm gave no answer. That says nothing about any job."""


class Answer(NamedTuple):
    exit_code: int | None  # None if it was killed for taking too long.
    stdout: str
    stderr: str

    @property
    def words(self) -> str:
        return (self.stderr.strip() or self.stdout.strip() or "no answer")[-2000:]


class Commands:
    def __init__(self, site: Site, hidden: Iterable[str] = (), as_login: Login | None = None) -> None:
        """`as_login` takes the place of this call's own environment, umask and limits."""
        self._as_login = as_login
        # Secrets are among them: sbatch hands its environment to Slurm, and some sites keep that in accounting.
        self._hidden = {*hidden, *_NEVER_PASSED}
        self._site = site
        # A supervisor changes its environment later, and a call may yet capture the login's.
        self._inherited = {**login.variables(), **site.get("slurm_variables", {})}
        self._answers: dict[tuple[str, ...], str] = {}

    @property
    def environment(self) -> dict[str, str]:
        return self._environment_with(())

    def _environment_with(self, settings: Container[str]) -> dict[str, str]:
        source = self._as_login or login.captured()
        inherited = source.variables if source else self._inherited
        kept = {name: value for name, value in inherited.items() if name in settings or not _SLURMS_OWN.match(name)}
        # Debian's profile sets PATH afresh, and so may lose a Slurm that sshd or ~/.bashrc had put there.
        sbatch = shutil.which("sbatch")
        if sbatch and not shutil.which("sbatch", path=kept.get("PATH")):
            kept["PATH"] += os.pathsep + os.path.dirname(sbatch)
        return {name: value for name, value in {**kept, **self._site["env"]}.items() if name not in self._hidden}

    def run(self, argv: list[str], timeout: float = 60, folder: Path | None = None, script: str = "") -> Answer:
        settings = self._site.get("slurm_settings", ()) if argv[0] == "sbatch" else ()
        # By default squeue gives local times without their zone.
        time_format = {"SLURM_TIME_FORMAT": "%s"} if argv[0] == "squeue" else {}
        try:
            result = subprocess.run(
                [word.encode(errors="surrogateescape") for word in argv],
                env={**self._environment_with(settings), **time_format},
                cwd=folder,
                input=script.encode(errors="surrogateescape"),
                capture_output=True,
                timeout=timeout,
                # sbatch hands its umask and limits on to the job.
                preexec_fn=self._as_login.impose if self._as_login else login.before_exec(),
            )
        except subprocess.TimeoutExpired:
            return Answer(None, "", f"{argv[0]} gave no answer in {timeout:g}s")
        except OSError as error:
            advice = "Is this a Slurm login node? The login profile or jobyard_env can set its PATH."
            raise Unavailable(f"{argv[0]} cannot be run on {os.uname().nodename}: {error.strerror}. {advice}") from None
        return Answer(result.returncode, result.stdout.decode(errors="replace"), result.stderr.decode(errors="replace"))

    def ask(self, *argv: str, timeout: float = 60) -> str:
        try:
            answer = self.run(list(argv), timeout)
        except Unavailable as error:
            raise Silence(str(error)) from None
        if answer.exit_code != 0:
            raise Silence(f"Slurm does not answer ({answer.words.splitlines()[-1]})")
        return answer.stdout

    def ask_once(self, *argv: str, timeout: float = 60) -> str:
        """For the cluster's settings, which the many jobs of one call would each ask for."""
        if argv not in self._answers:
            self._answers[argv] = self.ask(*argv, timeout=timeout)
        return self._answers[argv]

    def sbatch(self, arguments: list[str], folder: Path) -> Receipt:
        """Return a receipt, or raise what the failure allows us to conclude."""
        answer = self.run(["sbatch", *arguments], _SBATCH_TIMEOUT, folder)
        submitted = _SUBMITTED.findall(answer.stdout)
        # Sites wrap sbatch and print text of their own, in which a number may stand on a line by itself.
        if answer.exit_code == 0 and len(set(submitted)) == 1:
            return {"native_id": submitted[0][0], "cluster": submitted[0][1] or None}
        raise self.failure(answer)

    def failure(self, answer: Answer) -> Exception:
        if _NEVER_SENT.search(answer.stderr):
            return Unavailable(f"Slurm does not answer: {answer.words}")
        if _QUEUE_FULL in answer.stderr:
            return Unavailable(f"Slurm takes no more jobs for now: {answer.words}")
        was_killed = answer.exit_code is None or answer.exit_code < 0 or 124 <= answer.exit_code < 255
        if was_killed or answer.exit_code == 0 or _MAYBE_SENT.search(answer.stderr):
            return Unclear(f"It is unclear whether Slurm took the job: {answer.words}")
        return Refused(f"Slurm refused the job:\n{answer.words}")

    def scancel(self, ids: list[str], cluster: str | None) -> None:
        """Try only: whatever Slurm still starts finds the run's marker or outcome, and exits."""
        if ids:
            with contextlib.suppress(Silence):
                self.ask("scancel", "--quiet", *on_cluster(cluster), *ids, timeout=5)

    def release(self) -> int:
        """The year of Slurm's release, as in 22 or 24."""
        year = re.search(r"([0-9]+)\.[0-9]+", self.ask_once("sinfo", "--version"))
        return int(year[1]) if year else 0

    def cluster_name(self) -> str:
        """Read the configuration where that is possible, since slurmctld may be down."""
        own = self.environment.get("SLURM_CONF")
        for path in [own] if own else _CONF_FILES:
            with contextlib.suppress(OSError):
                name = _cluster_name_in(Path(path).read_text(errors="replace"))
                if name:
                    return name
        return _cluster_name_in(self.ask("scontrol", "show", "config")) or "cluster"


def users_settings(variables: dict[str, str]) -> list[str]:
    """The names of variables such as SLURM_MPI_TYPE, which are meant for the job. Inside a job, they are Slurm's."""
    return [] if "SLURM_JOB_ID" in variables else sorted(filter(_SLURMS_OWN.match, variables))


def on_cluster(cluster: str | None) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def _cluster_name_in(configuration: str) -> str | None:
    match = _CLUSTER_NAME.search(configuration)
    return match[1].lower() if match else None
