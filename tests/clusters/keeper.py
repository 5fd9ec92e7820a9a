"""keeper.py PID_FILE COMMAND...: run a daemon, and stay until it and all that it started have ended.

sshd overwrites its environment, and jobs detach and may clear theirs. As their subreaper, the keeper remains the
ancestor of them all, which is how `down` knows them.
"""

import contextlib
import ctypes
import os
import subprocess
import sys
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


def main(pid_file: str, *argv: str) -> None:
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        sys.exit("cannot become a subreaper")
    daemon = subprocess.Popen(argv, start_new_session=True)
    draft = Path(f"{pid_file}.new")
    draft.write_text(f"{daemon.pid}\n")
    draft.rename(pid_file)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
