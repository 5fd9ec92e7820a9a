"""The folder job-info/job-ID-DATE-TIME, which SINGA's users read to find a job's processes."""

from __future__ import annotations

import time
from pathlib import Path

from ..._job.types import Intent, SingaJob, SingaProcess
from ..._store import files
from ..._store.job_dir import starting_folder
from ..._store.store import Attempt, Run
from . import binary


def write(run: Run, attempt: Attempt, pids: dict[str, list[int]]) -> str:
    """Note the processes that have started, by host, and return a line for the log."""
    gang, job_id = run.intent["gang"], binary.job_id(run.intent, attempt.number)
    addresses = dict(zip(gang["hosts"], gang["addresses"]))
    processes = [SingaProcess(host=host, address=addresses[host], pid=pid) for host in pids for pid in pids[host]]
    try:
        folder = str(_write_folder(run.intent, job_id, processes))
        remark = f"is noted in {folder} on {gang['hosts'][0]}."
    except OSError as error:  # The job itself does not need it.
        folder, remark = "", f"has no job-info folder on {gang['hosts'][0]}: {error}"
    attempt.publish("singa", SingaJob(job_id=job_id, job_info=folder or None, processes=processes))
    return f"SINGA job {job_id} {remark}"


def _write_folder(intent: Intent, job_id: int, processes: list[SingaProcess]) -> Path:
    log_dir = starting_folder(intent) / binary.installation_of(intent).log_dir
    folder = log_dir / "job-info" / f"job-{job_id}-{time.strftime('%Y%m%d-%H%M%S')}"
    # A script that watches for the folder must find both files whole.
    with files.draft_beside(folder) as draft:
        draft.mkdir(parents=True)
        (draft / "job.hosts").write_text("".join(f"{line}\n" for line in intent["gang"]["host_lines"]))
        (draft / "job.pids").write_text("".join(f"{each['address']}|{each['pid']}\n" for each in processes))
        draft.rename(folder)
    return folder
