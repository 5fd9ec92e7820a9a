"""What a gang's leader and its nodes say to each other. docs/contributing/architecture.md shows the order."""

from __future__ import annotations

from typing import Literal, Union

from .._job.typed import NotRequired, TypedDict
from .._job.types import Cause, Checkpoints, Curves, Machine, MetricsReading, Outcome, Usage

# Proving the key


class Challenge(TypedDict):
    type: Literal["challenge"]
    nonce: str


class Ports(TypedDict, total=False):
    """Those that a node has reserved. A host that runs a sweep's points reserves none, and says how many it can run."""

    rank_ports: list[int]
    master_port: int  # Only on node 0.
    points_that_fit: int


class Hello(Ports):
    type: Literal["hello"]
    proof: str
    node: int
    nonce: str


class Welcome(TypedDict):
    type: Literal["welcome"]
    proof: str


class Beat(TypedDict):
    type: Literal["beat"]


# From the leader


class BareOrder(TypedDict):
    type: Literal["go", "warn", "settle", "check", "stop"]


class Prepare(TypedDict):
    type: Literal["prepare"]
    attempt: int
    memory: int  # In MiB, or 0.
    master_port: int
    rank_ports: list[int]
    seconds: int | None  # JOB_TIME_SEC
    pins: dict[str, str]


class ReadPiece(TypedDict):
    type: Literal["read_piece"]
    name: str
    offset: int


class WritePiece(TypedDict):
    type: Literal["write_piece"]
    name: str
    offset: int
    size: int  # Of the whole file.
    data: str


class FindHandlers(TypedDict):
    type: Literal["find_handlers"]
    number: int


class Signal(TypedDict):
    type: Literal["signal"]
    number: int
    way: Literal["leader", "follower", "steps"]


class NoteSignal(TypedDict):
    """A follower tells its own node of a signal that all its processes have had."""

    type: Literal["note_signal"]
    number: int


class Clean(TypedDict):
    type: Literal["clean"]
    point: int


class RunPoint(TypedDict):
    type: Literal["point"]
    task: int
    attempt: int
    hosts: list[int]  # By their places in the gang.
    port: int
    # With GPUs:
    request: NotRequired[int]  # That which has reserved them.
    gpus: NotRequired[list[list[int]]]  # For each of `hosts`.


class WantGpus(TypedDict):
    type: Literal["want_gpus"]
    now: bool
    later: bool


class GpuRequest(TypedDict):
    type: Literal["take_gpus", "release_gpus"]
    request: int


class Result(TypedDict):
    type: Literal["result"]
    outcome: Outcome
    again: bool


# From a node


class BareReport(TypedDict):
    type: Literal["signalled", "cancelled", "terminated"]


class Log(TypedDict):
    type: Literal["log"]
    source: str
    is_stderr: bool
    data: str  # The bytes, as Latin-1.


class Ready(TypedDict):
    type: Literal["ready"]
    machine: Machine
    checkpoints: Checkpoints | None


class Piece(TypedDict):
    type: Literal["piece"]
    data: str  # In Base64.


class PieceWritten(TypedDict):
    type: Literal["piece_written"]


class ScriptEnded(TypedDict):
    type: Literal["setup_failed", "cleaned", "checked"]
    exit_code: int


class Broken(TypedDict):
    type: Literal["broken"]
    problem: str


class Started(TypedDict):
    type: Literal["started"]
    pids: list[int]


class Exited(TypedDict):
    type: Literal["exited"]
    rank: int
    exit_code: int
    oom: bool
    cause: Cause | None
    done: bool  # JOB_DONE_FILE exists.


class HandlersFound(TypedDict):
    type: Literal["handlers_found"]
    number_found: int


class Settled(TypedDict):
    type: Literal["settled"]
    reading: Usage


class MetricsRead(TypedDict):
    type: Literal["metrics"]
    reading: MetricsReading
    curves: Curves | None


class Stopped(TypedDict):
    type: Literal["stopped"]
    reading: Usage
    done: bool


class GpuRoom(TypedDict):
    type: Literal["gpu_room"]
    room: int  # How many requests it could grant now.
    obstacle: str  # If none, why.


class GpusTaken(TypedDict):
    type: Literal["gpus_taken"]
    request: int
    indices: list[int]  # Empty if there were too few after all.


Order = Union[
    BareOrder, Prepare, ReadPiece, WritePiece, FindHandlers, Signal, NoteSignal, Clean, RunPoint, WantGpus, GpuRequest
]
Report = Union[
    BareReport,
    Log,
    Ready,
    Piece,
    PieceWritten,
    ScriptEnded,
    Broken,
    Started,
    Exited,
    HandlersFound,
    Settled,
    MetricsRead,
    Stopped,
    GpuRoom,
    GpusTaken,
]
Message = Union[Challenge, Hello, Welcome, Beat, Order, Result, Report]
