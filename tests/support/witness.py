"""A job's own account of how often it started, and of whether two of its starts were ever alive together.

Each start locks a file of its own. Its descendants inherit the lock, and the kernel drops it when the last of them has
gone, so the account holds for processes that daemonise or are killed, and needs no clock.
"""

import fcntl
import shlex
from pathlib import Path
from typing import NamedTuple

from .cluster import make_folder
from .waiting import eventually, lines_of

# A child that has left its session and its parent, and ignores TERM.
STUBBORN = '(trap "" TERM; setsid sleep 600 &)'


class Start(NamedTuple):
    rank: str
    attempt: int
    label: str


class Witness:
    def __init__(self, path):
        self.path = Path(path)
        make_folder(self.path / "locks")
        # Bash that waits for `release`.
        self.hold = f"until [ -e {shlex.quote(str(self.path / 'released'))} ]; do sleep 0.1; done"

    def job(self, body=":", label="job", rank="${RANK:-0}", before=":"):
        """Bash for `run`, which does `before`, counts as started, and does `body`.

        Starts overlap only if they have the same `rank`, a shell word. Give each of a sweep's points its own.
        """
        return f"""\
witness={shlex.quote(str(self.path))}
start="{rank} ${{JOB_ATTEMPT:-0}} {label}"
lock=$(mktemp "$witness/locks/{rank}.XXXXXXXX")
exec 9< "$lock"
flock 9
for other in "$witness/locks/{rank}".*; do
    [ "$other" = "$lock" ] || flock --shared --nonblock "$other" true || echo "$start" >> "$witness/overlaps"
done
{before}
echo "$start" >> "$witness/starts"
{body}
echo "$start" >> "$witness/ends"
"""

    def held(self, **options):
        """A job that stays until `release`."""
        return self.job(self.hold, **options)

    def release(self):
        (self.path / "released").touch()

    def starts(self):
        return self._read("starts")

    def ends(self):
        """The starts that got to the end of their body."""
        return self._read("ends")

    def overlaps(self):
        """The starts that found their rank still running."""
        return self._read("overlaps")

    def alive(self):
        """The ranks of the starts that still have a process."""
        return sorted(lock.stem for lock in (self.path / "locks").iterdir() if _is_locked(lock))

    def await_starts(self, count=1):
        eventually(lambda: len(self.starts()) >= count)

    def check(self, starts, ends=None):
        """Assert so many starts, none of them overlapping or still alive. Each rank's start counts."""
        assert (len(self.starts()), self.overlaps(), self.alive()) == (starts, [], []), self.starts()
        assert ends is None or len(self.ends()) == ends

    def _read(self, name):
        words = [line.split(" ", 2) for line in lines_of(self.path / name)]
        return [Start(rank, int(attempt), label) for rank, attempt, label in words]


def _is_locked(path):
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
