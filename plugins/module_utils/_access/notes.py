"""What the two ends of a shell or a forwarded port tell each other, besides the bytes that they carry."""

from __future__ import annotations

from typing import Literal, Union

from .._job.typed import TypedDict

# The numbers of a shell's flows. With a terminal, ERRORS is not used.
INPUT, OUTPUT, ERRORS = 0, 1, 2


# From the user's end. The first note is a ShellWanted or a PortWanted.


class Window(TypedDict):
    type: Literal["window"]
    rows: int
    columns: int


class ShellWanted(TypedDict):
    type: Literal["shell_wanted"]
    command: list[str]  # Empty for a shell.
    window: Window | None  # None for pipes in place of a terminal.
    term: str


class PortWanted(TypedDict):
    type: Literal["port_wanted"]
    port: int


class Connect(TypedDict):
    type: Literal["connect"]
    flow: int


# From the job's end


class Ready(TypedDict):
    type: Literal["ready"]
    remarks: list[str]
    network: str  # What `network.identity` says there.


class Connected(TypedDict):
    type: Literal["connected"]
    problem: str | None


class Exited(TypedDict):
    type: Literal["exited"]
    exit_code: int


class JobEnded(TypedDict):
    type: Literal["job_ended"]


class Failed(TypedDict):
    type: Literal["failed"]
    message: str


# From within either end


class Closed(TypedDict):
    """The other end has gone."""

    type: Literal["closed"]


class Signalled(TypedDict):
    type: Literal["signalled"]
    number: int


Note = Union[Window, ShellWanted, PortWanted, Connect, Ready, Connected, Exited, JobEnded, Failed, Closed, Signalled]
