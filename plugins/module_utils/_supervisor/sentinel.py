"""What ends a job's processes if both of its supervisor's are killed.

A scheduler without cgroups loses sight of a process that has daemonised, and no reader runs on its nodes to find it.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Collection, Iterator

from .output import out_of_the_way

MARKER = "JOBYARD_SENTINEL"
# It is a shell so that it costs little, and so that what kills a supervisor by its name or its size passes it by.
# Its pipe closes unwritten when the supervisor's last process has died.
_SCRIPT = """
exec 3<&0
{
    read -r dismissed <&3 && exit
    while
        found=$(grep -lsxzF "$1" /proc/[0-9]*/environ)
        [ -z "$2" ] || found=$(grep -lsxzF "$2" $found /dev/null)
        [ -n "$found" ]
    do
        for path in $found; do
            pid=${path#/proc/}
            kill -KILL "${pid%/*}"
        done
        sleep 1
    done
} &
"""


@contextlib.contextmanager
def posted(job_mark: str = "", holding: Collection[int] = ()) -> Iterator[None]:
    """Enter this before the process adopts orphans, or the sentinel would be part of the tree that it watches.

    A job that this one submits inherits the marker. `job_mark`, as NAME=value, is a variable that tells the two apart.
    The descriptors in `holding` stay open until the job's processes have gone.
    """
    token = os.urandom(8).hex()
    watched, held = os.pipe()
    copies = [out_of_the_way(os.dup(descriptor)) for descriptor in holding]
    script = f"trap '' TERM{_SCRIPT}" if holding else _SCRIPT
    subprocess.run(
        ["/bin/sh", "-c", script, "sentinel", f"{MARKER}={token}", job_mark],
        cwd="/",
        env={"PATH": os.defpath},
        stdin=watched,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=copies,
        start_new_session=True,
    )
    for descriptor in (watched, *copies):
        os.close(descriptor)
    os.environ[MARKER] = token
    yield
    with contextlib.suppress(BrokenPipeError):
        os.write(held, b"\n")
