"""Slurm's commands, run in an environment that cannot mislead them."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

from ..._job.types import Receipt
from ..base import Refused, Unavailable, Unclear
from ..batch import commands as batch
from ..batch.commands import Answer, Silence

# Variables of an enclosing job would shape the new one, and a user's display preferences would hide jobs from us.
_SLURMS_OWN = re.compile(r"SLURM_(?!CONF|JWT|CLUSTERS)|SLURMD_|SQUEUE_|SCANCEL_|SINFO_|SACCT_|SRUN_CPUS_PER_TASK")
_NEVER_SENT = re.compile(r"Unable to contact slurm controller \(connect failure\)|Could not establish a configuration")
_QUEUE_FULL = "submission failed: Resource temporarily unavailable"
_MAYBE_SENT = re.compile(
    r"Socket timed out|Zero Bytes|Unexpected message|Unable to contact|Connection (reset|refused)"
    r"|Communication \w+ fail|Transport endpoint|Broken pipe|backup controller in standby"
    r"|Message (send|receive) failure|Insane message length|Header lengths are longer|missing socket error"
)
_SUBMITTED = re.compile(r"^(?:Submitted batch job )?([0-9]+)(?:(?:;| on cluster )(\S+))?[ \t\r]*$", re.MULTILINE)
_CLUSTER_NAME = re.compile(r"""^\s*ClusterName\s*=\s*["']?([\w.-]+)""", re.MULTILINE | re.IGNORECASE)
_CONF_FILES = ("/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf")
# With a full queue, sbatch tries for 121 s.
_SBATCH_TIMEOUT = 180


class Commands(batch.Commands):
    label = "Slurm"
    submit_command = "sbatch"
    own_variables = _SLURMS_OWN
    never_passed = ("SBATCH_WAIT", "SBATCH_ARRAY_INX")
    locating_variables = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS")

    def environment_for(self, command: str) -> dict[str, str]:
        settings = self.site.get("slurm_settings", ()) if command == "sbatch" else ()
        # By default squeue gives local times without their zone.
        time_format = {"SLURM_TIME_FORMAT": "%s"} if command == "squeue" else {}
        return {**self.environment_with(settings), **time_format}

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
        if answer.was_killed or answer.exit_code == 0 or _MAYBE_SENT.search(answer.stderr):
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
