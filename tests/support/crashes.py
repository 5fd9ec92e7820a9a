"""Killing an operation at each of its steps.

A step is whatever another process could notice: a file or folder that comes or goes, a program started, a request sent.
Python's audit events announce them, so the product has no switch for this, and a step that it gains is covered unasked.
The moment before one step is the moment after the last, and `END` is the moment after all.
"""

import itertools
import multiprocessing
import os
import signal
import sys

END = "the end"
FORK = multiprocessing.get_context("fork")
_EVENTS = ("os.link", "os.rename", "os.fork", "subprocess.Popen", "socket.connect", "http.client.send")


def _step(event, arguments):
    """Describe an audit event that is a step, as in "os.link intent.json"."""
    if event in _EVENTS:
        subject = {"os.link": 1, "os.rename": 1, "subprocess.Popen": 0}.get(event)
        return event if subject is None else f"{event} {os.path.basename(arguments[subject])}"
    if event not in ("open", "os.mkdir", "os.remove") or isinstance(arguments[0], int):
        return None
    path = os.fsdecode(arguments[0])
    name = os.path.basename(path)
    if event == "os.remove":
        is_step = os.path.lexists(path)
    else:
        creates = event == "os.mkdir" or (arguments[2] & os.O_CREAT and not name.startswith(".draft-"))
        is_step = creates and not os.path.lexists(path) and os.path.isdir(os.path.dirname(path))
    return f"{event} {name}" if is_step and "__pycache__" not in path else None


def killed_at(number, action, prepare=None):
    """Call `action` in a process that gets SIGKILL before its step of that number, from 0. Returns the step, or END.

    That process first calls `prepare`, whose steps do not count.
    """
    heard, said = os.pipe()

    def act():
        victim, numbers, steps = os.getpid(), itertools.count(), []

        def die(step):
            os.write(said, step.encode())
            os.kill(victim, signal.SIGKILL)

        def watch(event, arguments):
            step = os.getpid() == victim and _step(event, arguments)
            # An upload has hundreds of pieces, and its first few stand for all.
            if not step or [*steps[-3:], step] == ["http.client.send"] * 4:
                return
            steps.append(step)
            if next(numbers) == number:
                die(step)

        if prepare:
            prepare()
        sys.addaudithook(watch)
        action()
        die(END)

    process = FORK.Process(target=act)
    process.start()
    os.close(said)
    process.join()
    with open(heard, "rb", buffering=0) as pipe:
        assert process.exitcode == -signal.SIGKILL, "the action failed by itself"
        return pipe.read(4096).decode()


def each_kill(action_for, prepare=None):
    """Kill `action_for(0)` before its first step, `action_for(1)` before its second, and so on. Yields the steps."""
    for number in itertools.count():
        step = killed_at(number, action_for(number), prepare)
        yield step
        if step == END:
            return
