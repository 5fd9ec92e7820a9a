"""HTCondor's commands."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
from typing import Any

from ..._job import states
from ..._job.matrix import Matrix, is_sweep
from ..._job.memory import is_auto
from ..._job.types import Outcome, SchedulerRequest, Spec
from ..._job.units import mebibytes
from ..._store.store import Run
from ..base import Refused
from ..batch.commands import Answer, Silence, user_name
from ..batch.queue import DROPPED, GIVEN_UP, STUCK, Listing, QueuedJob, tag_of
from ..batch.standard.backend import StandardBackend
from ..batch.standard.dialect import Overview, StandardDialect, Submission, batch_script
from . import pool

REQUEUE_CODE = 85
# On top of the grace: for the supervisor to write the outcome and leave.
TIME_TO_LEAVE = 15
_ATTRIBUTES = "ClusterId,ProcId,JobStatus,HoldReason,HoldReasonCode,RemoveReason,JobyardTag,JobUniverse,ShadowBday"
_STATES = {1: "PENDING", 3: "CANCELLED", 4: "COMPLETED", 5: STUCK, 7: "SUSPENDED"}
_MEANT_HOLDS = (1, 15)  # By condor_hold, and by `hold = true`.
_RUNNING, _PARALLEL = 2, 11
# A schedd that shuts down evicts a parallel job, and then shows it as running for ever, without a shadow or claims.
# It must stay in the queue: the schedd tries each minute to reconnect to it, and crashes if it has gone.
IS_STRANDED = (
    f"JobUniverse == {_PARALLEL} && JobStatus == {_RUNNING} && isUndefined(ShadowBday) && isUndefined(PublicClaimIds)"
    " && time() - ifThenElse(isUndefined(LastJobLeaseRenewal), EnteredCurrentStatus, LastJobLeaseRenewal) > 10"
)
_STRANDED = (
    "HTCondor does not start a job of several nodes again after its schedd has shut down. "
    "Leave it in the queue and tell the administrator, since condor_rm of it can crash the schedd"
)


class HTCondorDialect(StandardDialect):
    label = "HTCondor"
    submit_command = "condor_submit"
    cancel_command = "condor_rm"
    own_variables = re.compile(
        r"_CONDOR_(SCRATCH|SLOT|JOB_|MACHINE_AD|CHIRP|N?PROC|ANCESTOR|Assigned|REMOTE_SPOOL|WRAPPER|INHERIT)|_CHIRP_"
        r"|(TMP|TEMP|TMPDIR|HOSTNAME|GPU_DEVICE_ORDINAL|(CUDA|NVIDIA)_VISIBLE_DEVICES)$"
    )
    locating_variables = ("CONDOR_CONFIG", "_CONDOR_SCHEDD_HOST", "_condor_SCHEDD_HOST")
    submitted = re.compile(r"^([0-9]+)\.[0-9]+ - [0-9]+\.[0-9]+\s*$", re.MULTILINE)
    never_sent = re.compile(r"Can't find address|Failed to connect to|MAX_JOBS_(SUBMITTED|PER_OWNER)")
    maybe_sent = re.compile(r"Failed to commit job submission into the queue\.\s*\Z|imed out|CEDAR")

    def cause_in(self, answer: Answer) -> str:
        """Paragraphs of advice may follow it."""
        return answer.words.partition("\nExtra Info:")[0].strip().splitlines()[-1]

    def cluster_name(self) -> str:
        """Each schedd has a queue and ids of its own."""
        if not shutil.which("condor_config_val", path=self.environment.get("PATH")):
            return os.uname().nodename
        try:
            return self.ask_once("condor_config_val", "SCHEDD_HOST").strip()
        except Silence as silence:
            if "Not defined" not in str(silence):
                raise
        return self.ask_once("condor_config_val", "FULL_HOSTNAME").strip()

    def request_for(self, spec: Spec) -> SchedulerRequest:
        wanted, nodes = spec.get("resources", {}), spec.get("nodes", 1)
        if nodes != 1 and is_sweep(spec) and len(Matrix(spec["matrix"])) > 1:
            raise Refused("matrix: HTCondor has no arrays of jobs with several nodes. Submit each point by itself.")
        memory = mebibytes(wanted["memory"]) if "memory" in wanted and not is_auto(spec) else None
        sizes = {"request_cpus": wanted.get("cpus"), "request_memory": memory, "request_gpus": wanted.get("gpus")}
        of_fields = {name: str(size) for name, size in sizes.items() if size is not None}
        asked = {**self.block_in(self.site), **of_fields, **self.block_in(spec)}
        job = self._job_ad(asked)
        pool.seconds_until_known(self)  # Its answer is kept, and must not be newer than the list of slots.
        places = pool.places_for(self, asked, job, is_gang=nodes != 1)
        count = len(set(places)) if nodes == "all" else int(nodes)
        if nodes == "all" or 0 < len(places) < count:
            pool.require_all_slots_known(self)
        if not count or 0 < len(places) < count:
            raise Refused(f"nodes: HTCondor would never start the job, since only {len(places)} slot(s) fit it.")
        if count > 1:
            asked.update(universe="parallel", machine_count=str(count))
        return {"nodes": count, "words": [f"{name} = {value}" for name, value in asked.items()]}

    def _job_ad(self, asked: dict[str, str]) -> dict[str, str]:
        """The attributes that the job would have, by their names in lower case. Sizes have no units there."""
        lines = [*(f"{name} = {value}" for name, value in asked.items()), "executable = /bin/sh", "queue", ""]
        answer = self.run(["condor_submit", "-dry-run", "-", "-"], script="\n".join(lines))
        if answer.exit_code != 0:
            raise self.failure(answer)
        return {name.lower(): value for name, value in re.findall(r"^(\w+) ?= ?(.*)", answer.stdout, re.MULTILINE)}

    def verdict(self, request: SchedulerRequest) -> str:
        return "The pool has a slot that fits the job."  # Or there would be no request.

    def submission(self, part: Run, behind: list[str], is_first: bool) -> Submission:
        intent, spec = part.intent, part.intent["spec"]
        size = intent["array_size"] if part.matrix else 1
        quoted = _literal(str(batch_script(part))).replace("'", "''").replace('"', '""')
        lines = [
            f"batch_name = {spec['name']}",
            *intent["scheduler_request"]["words"],
            "executable = /bin/sh",
            f"arguments = \"'{quoted}'\"",
            f"initialdir = {_literal(str(part.path))}",
            "transfer_executable = false",
            "should_transfer_files = NO",
            f"job_max_vacate_time = {intent['site']['timeouts']['stop'] + TIME_TO_LEAVE}",
            # No node can submit, so a further attempt is this job again. That also settles a killed supervisor's.
            f"on_exit_remove = ifThenElse(ExitBySignal, ExitSignal =!= 9, ExitCode =!= {REQUEUE_CODE})",
            f'My.JobyardTag = "{tag_of(part, 0)}"',
            *([f"max_materialize = {spec['parallel']}"] if size > 1 and "parallel" in spec else []),
            f"queue {size}",
        ]
        return Submission(["condor_submit", "-terse", "-"], "".join(f"{line}\n" for line in lines))

    def listing(self, cluster: str | None, timeout: float = 60, is_local: bool = False) -> Listing:
        user, jobs = user_name(), []
        # With `parallel`, later tasks are not in the queue yet. They are read first, so that none falls in between.
        attributes = "ClusterId,JobMaterializeNextProcId,TotalSubmitProcs,JobyardTag"
        with self.reading("condor_q"):
            for ad in self._ads("condor_q", "-factory", user, "-attributes", attributes, timeout=timeout):
                unborn = range(ad.get("JobMaterializeNextProcId", 0), ad.get("TotalSubmitProcs", 0))
                jobs += [_job({**ad, "ProcId": task, "JobStatus": 1}) for task in unborn]
            ads = self._ads("condor_q", user, "-attributes", _ATTRIBUTES, timeout=timeout)
            jobs += map(_job, ads)
            if any(map(_may_be_stranded, ads)):
                which = ["-constraint", f'Owner == "{user}" && {IS_STRANDED}', "-attributes", _ATTRIBUTES]
                stranded = map(_job, self._ads("condor_q", *which, timeout=timeout))
                jobs += [job._replace(state=DROPPED, reason=_STRANDED) for job in stranded]
        return {job.id: job for job in jobs}

    def accounted(self, cluster: str | None, numbers: list[str]) -> Listing:
        which = ["-constraint", f"member(ClusterId, {{{','.join(numbers)}}})", "-scanlimit", "20000"]
        with contextlib.suppress(Silence), self.reading("condor_history"):
            return {job.id: job for job in map(_job, self._ads("condor_history", *which, "-attributes", _ATTRIBUTES))}
        return {}

    def _ads(self, *argv: str, timeout: float = 10) -> list[dict[str, Any]]:
        shown = self.ask(*argv, "-json", timeout=timeout)
        with contextlib.suppress(ValueError):
            ads = json.loads(shown.strip() or "[]")
            if isinstance(ads, list):
                return [ad for ad in ads if "JobyardTag" in ad]
        raise self.unreadable(shown)

    def interruption(self, job: QueuedJob, restarts: int) -> Outcome | None:
        if job.state in GIVEN_UP and re.search(r"(?i)memory (limit|usage)|over.* memory", job.reason):
            return states.failed("oom", f"HTCondor ended it for using too much memory: {job.reason}")
        if job.state == DROPPED and job.reason == _STRANDED:
            return states.failed("lost", _STRANDED)
        if job.state == "RUNNING" and job.restarts:  # As its next start sees it.
            return states.failed("lost", "it was killed, or its node was lost")
        return super().interruption(job, restarts)

    def cancel_gives_grace(self, run: Run) -> bool:
        """The nodes of a parallel job are killed 30 s after condor_rm, whatever job_max_vacate_time says."""
        return run.intent["nodes"] == 1

    def shown_id(self, job_id: str) -> str:
        return job_id.replace("_", ".")

    def overview(self) -> Overview | None:
        if self.run(["condor_config_val", "COLLECTOR_HOST"]).exit_code != 0:
            return None
        self.ask("condor_q", "-totals")
        nodes = len(set(pool.machines(self)))  # The collector forgets one that is down.
        return Overview(self.ask("condor_version").split()[1], nodes, nodes)


class HTCondor(StandardBackend):
    dialect = HTCondorDialect


def _literal(path: str) -> str:
    if re.search(r"[\r\n]", path):
        raise Refused("jobyard_home: a submit file cannot name a folder that has a line break in its name.")
    return path.replace("$", "$(DOLLAR)")


def _may_be_stranded(ad: dict[str, Any]) -> bool:
    return (ad.get("JobUniverse"), ad["JobStatus"]) == (_PARALLEL, _RUNNING) and "ShadowBday" not in ad


def _job(ad: dict[str, Any]) -> QueuedJob:
    # Only the tag of a sweep ends in a colon.
    job_id = f"{ad['ClusterId']}_{ad['ProcId']}" if ad["JobyardTag"].endswith(":") else str(ad["ClusterId"])
    state, reason = _STATES.get(ad["JobStatus"], "RUNNING"), ""
    if state == STUCK:
        state, reason = "PENDING" if ad.get("HoldReasonCode") in _MEANT_HOLDS else STUCK, ad.get("HoldReason", "held")
    elif state == "CANCELLED" and "condor_rm" not in ad.get("RemoveReason", "condor_rm"):
        state, reason = DROPPED, ad["RemoveReason"]
    return QueuedJob(job_id, state, reason, comment=ad["JobyardTag"])
