"""One back end's share of the soak."""

import contextlib
import random
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from . import checks, leftovers
from .faults import restart_scheduler, soon
from .judge import Judge
from .sites import Site, site_of
from .story import Story
from .submitters import Session
from .tally import Figure, Finding, Tally

_SESSIONS = 4
_LEAVING_S = 90


class Share(NamedTuple):
    backend: str
    jobs: int
    jobs_at_once: int
    seconds_between_restarts: float
    seed: int
    deadline: float  # After this, no job is begun.


def soak(share: Share, folder: Path, tally: Tally) -> None:
    with site_of(share.backend, folder) as site:
        sessions = [Session(site, str(each), has_secret_in_extra_vars=each == 0) for each in range(_SESSIONS)]
        unharmed = Session(site, "unharmed")

        def play(number: int) -> Judge | None:
            if time.monotonic() > share.deadline:
                tally.count(Figure.LEFT_OUT)
                return None
            story = Story(site, sessions, tally, share.seed, number)
            story.play()
            story.job.witness.release()
            judge = Judge(story, unharmed, tally, site.delay_after_restart(story.job.nodes))
            if not judge.delay:
                judge.judge()
            return judge

        try:
            with _in_the_background(share, site, tally), ThreadPoolExecutor(share.jobs_at_once) as pool:
                judges = list(filter(None, pool.map(play, range(share.jobs))))
            # Each further restart would hold these up anew.
            with ThreadPoolExecutor(share.jobs_at_once) as pool:
                list(pool.map(Judge.judge, [judge for judge in judges if judge.delay]))
            for judge in judges:
                judge.judge_late_starts()
        finally:
            for session in [*sessions, unharmed]:
                session.close()
            _close_masters(site)
        tally.report(checks.shared_gpus(site.user.marks))
        tally.report(_lasting(lambda: leftovers.survivors(site)))
        tally.report(_lasting(lambda: leftovers.queued_jobs(site), _LEAVING_S + site.delay_in_leaving_queue()))
        # HDFS takes its time to delete blocks.
        tally.report(_lasting(lambda: leftovers.in_files(site.secret, leftovers.all_files(site))))


def _close_masters(site: Site) -> None:
    for control in site.scratch.glob("control-*/*"):
        subprocess.run(["ssh", "-F", "none", "-O", "exit", "-S", control, "any"], capture_output=True)


def _lasting(search: Callable[[], Iterator[Finding]], seconds: float = _LEAVING_S) -> list[Finding]:
    return [] if soon(lambda: not any(search()), seconds, pause=5) else list(search())


@contextlib.contextmanager
def _in_the_background(share: Share, site: Site, tally: Tally) -> Iterator[None]:
    """Restart the scheduler, and search where the secret would stay only for a while."""
    is_over, dice = threading.Event(), random.Random(f"{share.seed}/{share.backend}")

    def every(seconds: float, act: Callable[[], None]) -> None:
        while not is_over.wait(seconds):
            act()

    tasks = [
        (2, lambda: tally.report(leftovers.in_command_lines(site.secret))),
        (20, lambda: tally.report(leftovers.in_files(site.secret, leftovers.schedulers_files(site)))),
    ]
    if share.backend != "host":
        tasks.append((share.seconds_between_restarts, lambda: restart_scheduler(site, tally, dice)))
    with ThreadPoolExecutor(len(tasks)) as pool:
        running = [pool.submit(every, *task) for task in tasks]
        try:
            yield
        finally:
            is_over.set()
    for task in running:
        task.result()
