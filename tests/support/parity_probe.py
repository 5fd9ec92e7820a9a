"""What the parity suite runs: it notes what it is given and what happens to it, in the folder that is its argument.

With a second argument it stays until a file `release` is there: that many seconds after a TERM, or else for ever.
"""

import json
import os
import resource
import signal
import sys
import time
from pathlib import Path

folder = Path(sys.argv[1])
place = [os.environ.get(f"SLURM_{name}", "0") for name in ("ARRAY_TASK_ID", "PROCID", "RESTART_COUNT")]
label = "task{}-rank{}-start{}".format(*place)
term_at = float("inf")


def note(number, _frame):
    global term_at  # noqa: PLW0603
    with open(folder / f"{label}.signals", "a") as file:
        print(signal.Signals(number).name, time.time(), file=file)
    if number == signal.SIGTERM:
        term_at = min(term_at, time.time())


ignored = [number.name for number in signal.Signals if signal.getsignal(number) == signal.SIG_IGN]
for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGINT, signal.SIGHUP):
    signal.signal(number, note)
given = {
    **os.environ,
    "(umask)": oct(os.umask(0o022)),
    "(folder)": os.getcwd(),
    "(ignored signals)": repr(ignored),
    "(blocked signals)": repr(signal.pthread_sigmask(signal.SIG_BLOCK, [])),
    **{f"({name})": repr(resource.getrlimit(kind)) for name, kind in vars(resource).items() if "RLIMIT_" in name},
}
Path(f"{label}.txt").write_text("written\n")
if sys.argv[2:]:
    (folder / f"{label}.alive").touch()
# Last, since the test goes on when it sees this file.
(folder / f"{label}.draft").write_text(json.dumps(given))
(folder / f"{label}.draft").rename(folder / f"{label}.given")
while sys.argv[2:] and not (folder / "release").exists() and time.time() < term_at + float(sys.argv[2]):
    (folder / f"{label}.alive").touch()
    time.sleep(0.2)
