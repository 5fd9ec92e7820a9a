"""Five programs whose peak memory is known, each of which fools some way of measuring it: workloads.py NAME."""

import os
import sys
import tempfile
import time
from collections.abc import Callable

MIB = 1 << 20
HOLD_SECONDS = 1.0


def filled(mebibytes: int) -> bytes:
    return b"x" * (mebibytes * MIB)


def in_child(work: Callable[[], object]) -> int:
    pid = os.fork()
    if not pid:
        work()
        os._exit(0)
    return pid


def hold_together(count: int, mebibytes: int, start: Callable[[Callable[[], None]], int] = in_child) -> None:
    """No child lets go before all have their memory, so the peak is the same on a busy machine."""
    (has_filled, tell_filled), (may_end, let_end) = os.pipe(), os.pipe()

    def hold() -> None:
        os.close(let_end)
        held = filled(mebibytes)
        os.write(tell_filled, held[:1] or b"x")
        os.read(may_end, 1)

    children = [start(hold) for _ in range(count)]
    os.close(tell_filled)
    for _ in children:
        os.read(has_filled, 1)
    time.sleep(HOLD_SECONDS)
    os.close(let_end)
    os.read(has_filled, 1)
    for pid in children:
        os.waitpid(pid, 0)


def overlap() -> None:
    hold_together(3, 200)


def spike() -> None:
    time.sleep(HOLD_SECONDS / 2)
    held = filled(200)
    time.sleep(0.05)
    del held
    time.sleep(HOLD_SECONDS / 2)


def share() -> None:
    held = filled(200)
    hold_together(4, 0)
    del held


def daemon() -> None:
    hold_together(1, 200, start=lambda work: in_child(lambda: (os.setsid(), in_child(work))))


def disk() -> None:
    with tempfile.TemporaryFile(dir=".") as file:
        for _ in range(400):
            file.write(filled(1))
        time.sleep(HOLD_SECONDS)


TRUE_MEBIBYTES = {overlap: 600, spike: 200, share: 200, daemon: 200, disk: 10}

if __name__ == "__main__":
    {workload.__name__: workload for workload in TRUE_MEBIBYTES}[sys.argv[1]]()
