"""A folder on the node for what an attempt's containers write outside their mounts."""

from __future__ import annotations

import contextlib
import fcntl
import os
import subprocess
from pathlib import Path

from .._store import files
from .output import out_of_the_way

# It outlives the supervisor. Its stdout is the folder, whose lock it thereby holds.
_JANITOR = """\
trap '' HUP INT QUIT USR1 USR2 ALRM TERM XCPU
for folder; do chmod -R u+rwX "$folder"; rm -rf "$folder"; done
read -r line
chmod -R u+rwX "$0"; rm -rf "$0"
"""


class Scratch:
    """It is deleted once `hold` has been closed everywhere, or after a KILL to all by the node's next attempt."""

    def __init__(self, environment: dict[bytes, bytes]) -> None:
        parent = Path(os.fsdecode(environment.get(b"TMPDIR", b"")))
        if not parent.is_absolute() or not os.access(parent, os.W_OK):
            parent = Path("/tmp")
        prefix = f"jobyard-container-{os.getuid()}-{os.uname().nodename}."  # A lock may not reach other nodes.
        others = [parent / name for name in files.names_in(parent) if name.startswith(prefix)]
        self.path = parent / f"{prefix}{os.urandom(4).hex()}"
        self.path.mkdir(mode=0o700)
        reading, writing = os.pipe()
        self.hold = out_of_the_way(writing)
        folder = os.open(self.path, os.O_RDONLY)
        with contextlib.suppress(OSError):
            fcntl.flock(folder, fcntl.LOCK_EX)
        argv = ["/bin/sh", "-c", _JANITOR, str(self.path), *map(str, filter(_is_abandoned, others))]
        # Kept, since a discarded one would reap its process behind the supervisor's back.
        self._janitor = subprocess.Popen(
            argv,
            cwd="/",
            env={"PATH": os.defpath},
            stdin=reading,
            stdout=folder,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        os.close(reading)
        os.close(folder)


def _is_abandoned(path: Path) -> bool:
    """An empty one may be about to be locked."""
    try:
        folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        return False
    try:
        if os.fstat(folder).st_uid != os.getuid() or not os.listdir(folder):
            return False
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    finally:
        os.close(folder)
    return True
