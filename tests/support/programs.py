"""Small programs for jobs to run. Each notes what happens to it in $MARKS, with its label, which is its first word."""

# Notes each TERM. After the first, it takes as many seconds to save as its second argument says.
SAVER = """\
import os, signal, sys, time

def note(name):
    with open(os.path.join(os.environ["MARKS"], name), "a") as file:
        print(sys.argv[1], file=file)

terms = []
signal.signal(signal.SIGTERM, lambda *_: (terms.append(1), note("terms")))
note("up")
while not terms:
    time.sleep(0.05)
time.sleep(float(sys.argv[2]))
note("saved")
"""

# Notes each USR1 with its time. Two seconds after the first, it exits with 75.
LISTENER = """\
import os, signal, sys, time

def note(name, *more):
    with open(os.path.join(sys.argv[2] if sys.argv[2:] else os.environ["MARKS"], name), "a") as file:
        file.write(" ".join([sys.argv[1], *map(str, more)]) + "\\n")

heard = []
signal.signal(signal.SIGUSR1, lambda *_: (heard.append(time.time()), note("heard", heard[-1])))
note("up", os.environ.get("FOO"))
while not heard:
    time.sleep(0.05)
time.sleep(2)
sys.exit(75)
"""


def write_programs(folder):
    (folder / "saver.py").write_text(SAVER)
    (folder / "listener.py").write_text(LISTENER)


def labels(lines):
    return sorted(line.split()[0] for line in lines)
