"""What the engine tells the user while it works."""

from __future__ import annotations

import socket
from collections.abc import Mapping
from typing import TypedDict

from ...module_utils._job.errors import JobError
from ...module_utils._job.messages import CallsProgress, DetectReply, Diff, DiskRow, Finding, GpusReply
from ...module_utils._job.types import Record, State


class PlacedCalls(TypedDict):
    """Calls of the executor that have a run."""

    host: str
    record: Record
    indices: dict[str, int]  # By key, each one's place among the record's points.


class CollectedCalls(TypedDict):
    host: str
    name: str
    run: int
    progress: CallsProgress
    results: list[list[tuple[int, str]]]  # For each call that has ended: its ranks, each with a file on the controller.


class Report:
    """This one tells nobody. A method may raise in order to abandon the call."""

    log_is_on_terminal = False
    is_for_the_command = False  # Its advice may then name the command's flags.

    def check(self) -> None:
        """Raise if nobody waits for the call any more."""

    def status(self, text: str) -> None:
        """What is being waited for. With empty text, the waiting is over."""

    def progress(self, name: str, counts: Mapping[State, int], message: str) -> None:
        """How many of a sweep's points, or of many jobs, are in each state."""

    def notice(self, text: str) -> None: ...

    def warning(self, text: str) -> None: ...

    def log(self, text: str) -> None: ...

    def accepted(self, record: Record, action: str, diff: Diff) -> None:
        """A submit has started a run, or has found one."""

    def several(self, names: list[str]) -> None:
        """The call is about these jobs, and not about one."""

    def ended(self, record: Record) -> None:
        """One of several jobs has ended, while others may go on."""

    def records(self, records: list[Record], host: str) -> None:
        """The call's answer from one host."""

    def watched(self, troubles: dict[str, str]) -> None:
        """A watch has its latest records in. By host, why those that have failed to answer have done so."""

    def gpus(self, gpus: GpusReply, host: str) -> None: ...

    def stream(self, title: str, host: str, is_running: bool) -> socket.socket:
        """A connection to the user's end of a shell or a forwarded port."""
        raise NotImplementedError

    def placed(self, calls: PlacedCalls) -> None: ...

    def collected(self, calls: CollectedCalls) -> None: ...

    def fetched(self, folder: str, names: list[str]) -> None: ...

    def disk(self, rows: list[DiskRow]) -> None:
        """What a removal has freed and kept on one host."""

    def error(self, error: JobError, is_minor: bool = False) -> None:
        """A minor error is a silent host that the call can do without."""

    def detected(self, found: DetectReply, backend: str | None, variables: list[str]) -> None:
        """What a host has, the back end that the inventory gives it, and which of jobyard's variables are set."""

    def findings(self, findings: list[Finding], host: str, unchecked: int) -> None:
        """What the doctor has found on a host, and how many of the inventory's hosts it leaves out."""
