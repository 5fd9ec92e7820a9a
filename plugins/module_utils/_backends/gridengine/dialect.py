"""Grid Engine's commands."""

from __future__ import annotations

import contextlib
import re
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from ..._job.batch_script import script_of
from ..._job.types import SchedulerRequest, Spec
from ..._store.job_dir import starting_folder
from ..._store.store import Run
from ..base import Refused, Unavailable
from ..batch.commands import Silence, user_name
from ..batch.qsub.dialect import QsubDialect, tag_in
from ..batch.qsub.options import Options, as_words
from ..batch.queue import DROPPED, STUCK, Listing, QueuedJob
from ..batch.standard.backend import StandardBackend
from ..batch.standard.dialect import Overview
from . import cluster, request
from .options import GridEngineSyntax

if TYPE_CHECKING:
    from ..._job.messages import Choice

# By the letters of qstat's state, the first that is there.
_STATES = {"E": STUCK, "d": "COMPLETING", "q": "PENDING", "s": "SUSPENDED", "S": "SUSPENDED", "T": "SUSPENDED"}
_ACCOUNTED_STATES = {"0": "COMPLETED", "25": "FAILED", "37": "TIMEOUT", "100": "FAILED"}  # By qacct's `failed`.


class GridEngineDialect(QsubDialect):
    label = "Grid Engine"
    syntax = GridEngineSyntax()
    own_variables = re.compile(
        r"SGE_(?!ROOT|CELL|QMASTER_PORT|EXECD_PORT|CLUSTER_NAME|ARCH)|(JOB_(ID|NAME|SCRIPT)|N(SLOTS|HOSTS|QUEUES)"
        r"|PE|PE_HOSTFILE|QUEUE|REQ(UEST|NAME)|RESTARTED|ENVIRONMENT|HOSTNAME|TMP|TMPDIR|CUDA_VISIBLE_DEVICES)$"
    )
    locating_variables = ("SGE_ROOT", "SGE_CELL", "SGE_QMASTER_PORT", "SGE_CLUSTER_NAME")
    submitted = re.compile(r"^([0-9]+)(?:\.[0-9]+-[0-9]+:[0-9]+)?\s*$", re.MULTILINE)
    never_sent = re.compile(r"Connection refused|unable to contact qmaster|jobs are allowed per")
    maybe_sent = re.compile(r"commlib error|gdi request|got (send|read) (error|timeout)")
    first_slot = 1
    task_variable = "SGE_TASK_ID"
    array_advice = "Ask for that by a #$ -t line."

    def _common(self) -> Path:
        given = self.environment
        return Path(given.get("SGE_ROOT", "/var/lib/gridengine"), given.get("SGE_CELL", "default"), "common")

    def cluster_name(self) -> str:
        # Debian's packages give a cluster no name, and nearly every cell is called "default".
        # The list of qmasters then stands for it, since the one that is acting changes at a failover.
        own, shadows, acting = map(self._names_in, ("cluster_name", "shadow_masters", "act_qmaster"))
        names = [*own, *self.environment.get("SGE_CLUSTER_NAME", "").split(), *shadows, *acting]
        if not names and (self._common() / "act_qmaster").exists():  # A qmaster that starts writes it anew.
            raise Silence("Grid Engine does not answer (act_qmaster names no host)")
        return names[0] if names else "cluster"

    def _names_in(self, file: str) -> list[str]:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            return re.findall(r"^\s*([^#\s]+)", (self._common() / file).read_text(), re.MULTILINE)
        return []

    def request_for(self, spec: Spec) -> SchedulerRequest:
        return request.request_for(self, spec)

    def verdict(self, request: SchedulerRequest) -> str:
        words = as_words(cluster.without_load_values(self, self.syntax.parse(request["words"])))
        answer = self.run(["qsub", *words, "-w", "v"], script="true\n")
        if answer.exit_code != 0:
            raise self.failure(answer)
        return answer.words

    def own_options(self, part: Run, behind: list[str], options: Options) -> Options:
        intent = part.whole.intent
        # With -notify, a signal comes before the KILL.
        own = {"-notify": [], "-terse": [], "-wd": [_folder_for_qsub(part)]}
        if behind:  # A job can wait only for a whole array.
            numbers = [each.partition("_")[0] for each in behind]
            own["-hold_jid"] = [",".join([*options.get("-hold_jid", []), *numbers])]
        if part.slot is not None:
            own["-t"] = [str(part.slot)]
        elif part.matrix:
            own["-t"] = [f"1-{intent['array_size']}"]
            if "parallel" in intent["spec"]:
                own["-tc"] = [str(intent["spec"]["parallel"])]
        return own

    def listing(self, cluster: str | None, timeout: float = 60, is_local: bool = False) -> Listing:
        shown = self.ask("qstat", "-xml", "-g", "d", "-s", "prs", "-u", user_name(), timeout=timeout)
        if "</job_info>" not in shown:  # Or an error that it has exited with 0 for would pass for an empty queue.
            raise self.unreadable(shown)
        with self.reading("qstat"):
            jobs = [_job(dict(re.findall(r"<(\w+)>([^<]*)</", each))) for each in shown.split("<job_list ")[1:]]
        return {job.id: job for job in jobs}

    def accounted(self, cluster: str | None, numbers: list[str]) -> Listing:
        jobs = {}
        for number in numbers:
            try:
                answer = self.run(["qacct", "-j", number], timeout=10)
            except Unavailable:
                break
            if answer.was_killed:  # It reads the whole file for each job.
                break
            for record in re.split(r"^=+$", answer.stdout, flags=re.MULTILINE)[1:]:
                fields = dict(re.findall(r"^(\w+) +(.*)", record, re.MULTILINE))
                task, failed = fields.get("taskid", "").strip(), fields.get("failed", "").split()
                if task and failed:
                    job_id = f"{number}_{task}" if task.isdecimal() else number
                    jobs[job_id] = QueuedJob(job_id, _ACCOUNTED_STATES.get(failed[0], DROPPED), " ".join(failed))
        return jobs

    def details(self, job_id: str, line: str) -> str:
        """The rest of a line of `qstat -j`. Empty if there is none, or no answer."""
        with contextlib.suppress(Silence):
            shown = self.ask("qstat", "-j", job_id.partition("_")[0], timeout=10)
            return "".join(re.findall(rf"^{line}: +(.*)", shown, re.MULTILINE)[:1])
        return ""

    def why_given_up(self, job: QueuedJob) -> str:
        said = self.details(job.id, r"error reason +[0-9]+") if job.state == STUCK else ""
        return said.partition("]: ")[2] or said or job.reason

    def add_dependency(self, job_id: str, predecessor: str) -> None:
        before = self.details(job_id, "jid_predecessor_list")
        self.ask("qalter", "-hold_jid", ",".join(filter(None, [before, predecessor])), job_id)

    def shown_id(self, job_id: str) -> str:
        return job_id.replace("_", ".")

    def overview(self) -> Overview | None:
        # PBS has a qsub too.
        if not shutil.which("qconf", path=self.environment.get("PATH")) or not self._common().is_dir():
            return None
        version = self.ask("qstat", "-help").partition("\n")[0].split()[-1]
        return Overview(version, len(cluster.hosts_up(self)), len(self.run(["qconf", "-sel"]).stdout.split()))

    def choices(self) -> list[Choice]:
        rows = [line.split() for line in self.ask("qstat", "-g", "c").splitlines()[2:]]
        queues = {row[0]: f"{row[5]} slots" for row in rows if len(row) > 5}
        # Without a queue, Grid Engine takes any that fits.
        return [{"key": "queue", "options": {"any": "whichever fits a job", **queues}, "default": "any"}]


class GridEngine(StandardBackend):
    dialect = GridEngineDialect
    can_wait = True


def _folder_for_qsub(part: Run) -> str:
    """Grid Engine fills in variables, and has no way to quote a $. The supervisor starts the ranks in the true one."""
    intent = part.whole.intent
    folder = str(starting_folder(intent))
    variable = re.search(r"\$(HOME|USER|HOSTNAME|JOB_ID|JOB_NAME|TASK_ID)", folder)
    if variable and script_of(intent["spec"]):  # Its output files are named from there.
        raise Refused(f"Grid Engine would replace {variable[0]} in the script's folder, {folder}. Use another.")
    return "/" if variable else folder


def _job(fields: dict[str, str]) -> QueuedJob:
    letters, task = fields["state"], fields.get("tasks")
    job_id = str(int(fields["JB_job_number"])) + (f"_{int(task)}" if task else "")
    state = next((state for letter, state in _STATES.items() if letter in letters), "RUNNING")
    return QueuedJob(job_id, state, letters, comment=tag_in(fields["JB_name"]))
