"""A job for Apache SINGA 0.x."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from ..descriptor import Program, ResumePlan, runtime_command

if TYPE_CHECKING:
    from ..._job.kinds import Block
    from ..._job.messages import SubmitRequest
    from ..._job.types import Checkpoints, Record, Site, Spec
    from ..._store.store import Attempt, Run


class Singa(Program):
    name = "singa"
    field = "singa"
    backend = "host"
    module = "singa_job"
    commands: ClassVar[Mapping[str, str]] = {"singa": "node_setup:prepare"}
    has_controller_code = True
    refused_fields: ClassVar[Mapping[str, str]] = {
        "nodes": "whose conf sets the number of processes",
        "procs": "whose conf sets the number of processes",
        "framework": "whose processes meet in ZooKeeper",
        "chdir": "which starts in singa.home",
        "benchmark": "which starts once. Give the command as run",
        "matrix": "whose points would share the conf's workspace",
    }
    assigns_hosts = True
    hosts_field = "singa.hostfile"

    def block(self) -> Block:
        from .block import BLOCK

        return BLOCK

    def working_folder(self, spec: Spec, site: Site, host: str) -> str:
        from .binary import home_on

        return home_on(host, spec, site)

    def assign_hosts(self, run: Run, request: SubmitRequest, history: list[Record]) -> None:
        from . import round_robin

        round_robin.assign_hosts(run, request, history)

    def preview(self, run: Run) -> dict[str, object]:
        from . import binary

        return {"hosts": run.intent["gang"]["dealt"], "command": binary.command(run, 1, "ADDRESS")}

    def setup(self, run: Run) -> str | None:
        from .binary import profile_script

        return profile_script(run.intent)

    def preparation(self, run: Run) -> list[str]:
        return runtime_command(run, "singa")

    def checkpoints(self, run: Run, attempt: int) -> Checkpoints | None:
        from .binary import prepared

        return prepared(run, attempt).get("checkpoints")

    def plan_resume(self, run: Run, found: dict[int, Checkpoints]) -> ResumePlan:
        from .checkpoints import plan_resume

        return plan_resume(run.intent, found)

    def rank_command(self, run: Run, attempt: int) -> list[str]:
        from .binary import prepared

        return prepared(run, attempt)["argv"]

    def note_start(self, run: Run, attempt: Attempt, pids: dict[str, list[int]]) -> str:
        from . import job_info

        return job_info.write(run, attempt, pids)

    def add_to_record(self, record: Record, attempt: Attempt) -> None:
        from ..._job.types import SingaJob

        record["singa"] = attempt.read("singa", SingaJob)

    def status_rows(self, record: Record) -> dict[str, object]:
        singa = record.get("singa")
        if not singa:
            return {}
        processes = "\n".join(f"{each['host']} pid {each['pid']}" for each in singa["processes"])
        return {"SINGA job": singa["job_id"], "processes": processes, "job-info": singa["job_info"]}
