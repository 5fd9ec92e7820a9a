"""What one call of the command has at hand, and how an answer becomes its exit code."""

import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ansible_collections.jobyard.core.plugins.module_utils._job.types import Record

from .._client import Answer, Client
from .._errors import Conflict, InvalidJob, Unreachable

if TYPE_CHECKING:
    from .._terminal import Terminal

EXIT_BY_STATE = {"unknown": 4, "failed": 1, "cancelled": 5}  # Of several jobs, the first state here counts.
EXIT_BY_ERROR = {InvalidJob: 2, Conflict: 3, Unreachable: 4, TimeoutError: 124}
INTERRUPTED = 130


@dataclass
class Invocation:
    client: Client
    terminal: "Terminal"
    name: str | None
    has_default_inventory: bool  # Neither -i nor Ansible's configuration has given one.

    @property
    def subject(self) -> dict[str, str]:
        name = self.name or ""
        is_file = "/" in name or (name.endswith((".yml", ".yaml", ".json", ".j2")) and os.path.exists(name))
        return {"file" if is_file else "name": name}

    def warn_of_silences(self, answer: Answer) -> None:
        self.terminal.stop_status()
        for silence in answer.silences:
            self.terminal.warning(silence)

    def show(self, answer: Answer, show_record: Callable[[Record], None] | None = None) -> None:
        self.warn_of_silences(answer)
        if self.terminal.as_json:
            self.terminal.json(answer.records)
        elif show_record:
            for record in answer.records:
                show_record(record)

    def tell_of_missing(self, answer: Answer) -> None:
        if answer.missing:
            self.terminal.warning(f"Not submitted: {', '.join(answer.missing)}.")

    def conclude(self, answer: Answer) -> int:
        if not answer.names:
            self.show(answer, self.terminal.ending)
            return EXIT_BY_STATE.get(answer.records[-1]["state"], 0)

        def show_if_it_has_more_to_say(record: Record) -> None:
            if record["state"] != "succeeded" or "benchmark" in record:
                self.terminal.ended(record)

        self.show(answer, show_if_it_has_more_to_say)
        if not self.terminal.as_json:
            self.terminal.table(answer.records, is_aside=True)
        # A job that failed for its predecessor says nothing of its own.
        causes = {record["state"] for record in answer.records if record["reason"] != "dependency"} - {"succeeded"}
        worst = [state for state in EXIT_BY_STATE if state in (causes or {each["state"] for each in answer.records})]
        if not worst and (causes or answer.missing):
            return EXIT_BY_STATE["unknown"]
        return EXIT_BY_STATE[worst[0]] if worst else 0

    def conclude_submit(self, answer: Answer, detach: bool, check: bool) -> int:
        if check or (detach and any(record["state"] in ("pending", "running") for record in answer.records)):
            self.show(answer)
            if not check:
                self.point_to_job()
            return 0
        return self.conclude(answer)

    def point_to_job(self) -> None:
        record, settings = None if self.terminal.names else self.terminal.submitted, self.client.channel.settings
        name, target = (record["name"], record["target"]) if record else (self.name, self.client.target)
        sources = [] if self.has_default_inventory else settings.inventory
        words = [name or "", *(word for source in sources for word in ("-i", source))]
        for extra in settings.extra_vars:  # Only what may be needed to find the job: the rest could hold a secret.
            if isinstance(extra, str) and re.fullmatch(r"@.+|jobyard_home=\S+", extra):
                words += ["-e", extra]
        where = shlex.join(words + (["-t", target] if target else []))
        self.terminal.notice(f"  To follow it:  jobyard logs -f {where}\n  To cancel it:  jobyard cancel {where}")
