"""What one run of the program uses on this node."""

from __future__ import annotations

import contextlib
import mmap
import resource
import threading
import time
from collections import Counter

from .._job.types import Usage
from .._machine import processes
from . import tree
from .footprint import Footprint
from .gpus import GpuWatch
from .loop import Loop
from .process_tracker import TICKS_PER_SECOND, ProcessTracker
from .timeline import Timeline

_SHORTEST_INTERVAL = 0.05
# Each pause is as long as it takes for the work before it to be this share of a core.
_COUNTERS_SHARE = 0.007
_PSS_SHARE = 0.004
# The first reading is slow, with nothing cached. A long pause after it would miss all of a short program.
_FIRST_READING_SECONDS = 0.003
# A NodeManager limits virtual memory too, and a thread would reserve 8 MiB.
_STACK_BYTES = 256 << 10


class Meter:
    """Memory is watched by a thread, since reading it can take long, and the loop must see an exit at once."""

    def __init__(self, loop: Loop, environment: dict[bytes, bytes], scheduler_marks: tuple[str, ...]) -> None:
        """Make it just before the ranks start, and call `watch` just after."""
        # The program's processes have the first mark wherever they are, and the scheduler's own do not.
        marks = {b"JOB_DONE_FILE=" + environment.get(b"JOB_DONE_FILE", b""), *map(str.encode, scheduler_marks)}
        self._tracker = ProcessTracker(marks if scheduler_marks else set())
        self._members = self._tracker.take()
        self._left_by_setup = set(self._members)
        self.helpers = self._tracker.helpers
        self._gpus = GpuWatch(loop, environment, self.helpers, lambda: self._members)
        self._timeline = Timeline()
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._sample, daemon=True)
        self.largest_pid: int | None = None
        self._sampled_peak = 0
        self._largest_process = 0
        self._cpu_seconds = 0.0
        self._outside_ticks: Counter[int] = Counter()
        self._ended_at: float | None = None
        self._start = memoryview(mmap.mmap(-1, 8)).cast("d")  # Shared with the ranks until they exec.

    def start_clock(self) -> None:
        """A rank calls this between fork and exec, since the fork is the supervisor's time and not the program's."""
        self._start[0] = self._start[0] or time.monotonic()

    def watch(self) -> None:
        self.start_clock()  # In case no rank has got that far.
        tree.share_one_heap()
        threading.stack_size(_STACK_BYTES)
        with contextlib.suppress(RuntimeError):  # At the user's limit of processes, the job matters more.
            self._thread.start()

    def rank_ended(self) -> None:
        self._ended_at = time.monotonic()

    def reaped(self, pid: int, exit_code: int, used: resource.struct_rusage) -> None:
        """The kernel's account of a child covers all that it has waited for, however short their lives."""
        if pid in self.helpers:
            self._gpus.answered(exit_code, used.ru_utime + used.ru_stime)
        elif pid not in self._left_by_setup:
            self._cpu_seconds += used.ru_utime + used.ru_stime
            self._largest_process = max(self._largest_process, used.ru_maxrss << 10)

    def finish(self) -> Usage:
        self._gpus.is_over = True
        self._is_over.set()
        if self._thread.is_alive():
            self._thread.join()
        peak, method = max((self._sampled_peak, "pss"), (self._largest_process, "max_rss"))
        if not peak:  # No rank could be started.
            return {}
        return {
            "wall_s": round((self._ended_at or time.monotonic()) - self._start[0], 4),
            "cpu_s": round(self._cpu_seconds + sum(self._outside_ticks.values()) / TICKS_PER_SECOND, 4),
            "peak_memory_bytes": peak,
            "memory_method": method,
            "peak_gpu_memory_bytes": self._gpus.peak,
            "timeline": self._timeline.as_json(),
        }

    def _sample(self) -> None:
        footprint, shares_due, pause = Footprint(), 0.0, _SHORTEST_INTERVAL / 2
        spent = time.thread_time() + _FIRST_READING_SECONDS
        while not self._is_over.wait(pause):
            self._members = self._tracker.take()
            if time.monotonic() >= shares_due:
                before = time.thread_time()
                footprint.read_shares(self._members)
                cost = time.thread_time() - before
                shares_due, spent = time.monotonic() + cost / _PSS_SHARE, spent + cost
            held = footprint.carry_forward(self._members)
            self.largest_pid = footprint.largest()
            self._sampled_peak = max(self._sampled_peak, held)
            self._timeline.add(time.monotonic() - self._start[0], held)
            self._count_outside_cpu()
            pause, spent = max(_SHORTEST_INTERVAL, (time.thread_time() - spent) / _COUNTERS_SHARE), time.thread_time()

    def _count_outside_cpu(self) -> None:
        """Another parent waits for these, so their time is known only as it was last seen."""
        ticks: Counter[int] = Counter()
        for pid, root in self._members.items():
            if root != self._tracker.me:
                ticks[root] += sum(map(int, processes.stat(pid)[11:15]))
        self._outside_ticks |= ticks
