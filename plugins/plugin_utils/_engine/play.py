"""What the engine knows of Ansible's play, and of the call that it is serving."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from typing import Protocol

from ...module_utils._job.errors import JobError, error_of_kind
from ...module_utils._job.messages import Diff, DiskRow
from ...module_utils._job.types import Record
from .host import Host
from .report import Report
from .targets import HostChooser


class Play(Protocol):
    @property
    def groups(self) -> Mapping[str, list[str]]: ...

    @property
    def hosts(self) -> list[str] | None:
        """None if each call chooses its own from the inventory."""

    @property
    def idle(self) -> Set[str]:
        """Those that `when` or `serial` keeps out of the task. They are asked for a job, and are not given one."""

    @property
    def dropped_out(self) -> Set[str]:
        """Those that have failed an earlier task."""

    @property
    def is_serial(self) -> bool: ...

    @property
    def group(self) -> str | None:
        """The group that the play is on, if it is on just one."""

    @property
    def scratch(self) -> str:
        """A private folder that is deleted when Ansible ends."""

    def host(self, name: str) -> Host: ...

    def chooser(self) -> HostChooser: ...

    def render(self, template: str) -> str: ...


@dataclass(frozen=True)
class Call:
    play: Play
    hosts: list[str]
    report: Report
    is_check: bool = False
    is_whole_target: bool = True  # Not so where a module asks each of a play's hosts on its own.


@dataclass
class Result:
    """What a call has come to, for an Ansible task. The driver has had it from the report."""

    records: list[Record]
    changed: bool = False
    is_about_one_job: bool = True
    diffs: list[Diff] = field(default_factory=list)
    disk: list[DiskRow] = field(default_factory=list)
    hosts: set[str] = field(default_factory=set)  # Those that a submit has needed.
    leaders: dict[str, str] = field(default_factory=dict)  # By job, the host that has its records.
    failure: str = ""  # Why the task fails although the call has worked, as when a job has failed.


def by_host(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Turn pairs of a host and a job's name into each host's names."""
    names = defaultdict(list)
    for host, name in pairs:
        names[host].append(name)
    return dict(names)


@contextlib.contextmanager
def about(name: str, is_one_of_several: bool) -> Iterator[None]:
    """Among several jobs, an error has to say which it is about."""
    try:
        yield
    except JobError as error:
        if is_one_of_several:
            raise error_of_kind(error.kind, f"{name}: {error}") from None
        raise
