"""The faults that every scheduler has to stand in the same way. Each takes a Target, and checks what must hold."""

import signal
from functools import partial

from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from ansible_collections.jobyard.core.plugins.plugin_utils._transport.runtime import packed_sources

from .crashes import FORK, each_kill
from .target import ending
from .waiting import eventually, is_running, lines_of
from .witness import STUBBORN, Witness

NOTE_SUPERVISOR = 'echo $(cut -d" " -f4 /proc/$PPID/stat) $PPID > "$witness/supervisor-$RANK"'
IGNORES_TERM = f"trap '' TERM; {STUBBORN}"


def supervisor_of(witness, rank, which="both"):
    """The pids that NOTE_SUPERVISOR has noted: the `outer` one, the `inner` one, or `both`."""
    outer, inner = map(int, eventually(lambda: lines_of(witness.path / f"supervisor-{rank}"))[0].split())
    return {"outer": [outer], "inner": [inner], "both": [outer, inner]}[which]


def kill_at_once(pids):
    """None of them gets to see another die."""
    assert pids
    assert all(map(is_running, pids))
    processes.send(pids, signal.SIGSTOP)
    processes.send(pids, signal.SIGKILL)


def hangs_once(witness):
    """A job whose first start of each rank leaves a daemon, and ends only by KILL."""
    is_first = 'mkdir "$witness/first-$RANK" 2>/dev/null'
    before = f"hang=:; if {is_first}; then {IGNORES_TERM}; {NOTE_SUPERVISOR}; hang='sleep 600'; fi"
    return witness.job("$hang", before=before)


def survives_killed_submitters(target, passes_over=()):
    """Kill a submit at each step, and repeat it unless the step is one to pass over. Returns the steps."""
    stem, steps, repeated = target.name, [], {}
    target.run(run="true")  # A store's first submit has more steps than the others.

    def job_of(number):
        target.name = f"{stem}-{number}"
        return Witness(target.path / target.name).job()

    kills = each_kill(lambda number: partial(target.submit, run=job_of(number)), prepare=target.become_user)
    for number, step in enumerate(kills):
        steps.append(step)
        if step not in passes_over:
            target.submit(run=job_of(number))
            repeated[target.name] = step
    for target.name, step in repeated.items():
        assert target.wait()["state"] == "succeeded", step
        Witness(target.path / target.name).check(starts=1, ends=1)
    return steps


def race(target, jobs):
    """Submit each job from a process of its own, all at once."""
    barrier, answers = FORK.Barrier(len(jobs)), FORK.Queue()

    def submit(job):
        target.become_user()
        barrier.wait()
        try:
            record = target.submit(**job)
            answers.put((record["run_number"], "started" if record["changed"] else "attached"))
        except Exception as error:
            answers.put((0, type(error).__name__))

    packed_sources()  # Or each would pack its own.
    racers = [FORK.Process(target=submit, args=(job,)) for job in jobs]
    for racer in racers:
        racer.start()
    results = sorted(answers.get(timeout=200) for _ in racers)
    for racer in racers:
        racer.join()
    return results


def survives_racing_submits(target, witness):
    assert race(target, [{"run": witness.held()}] * 20) == [(1, "attached")] * 19 + [(1, "started")]
    witness.release()
    assert target.wait()["state"] == "succeeded"
    witness.check(starts=1, ends=1)


def survives_a_killed_supervisor(target, witness, nodes, rank, which, retries):
    """What comes next, a further attempt or a further run, must find no rank still running."""
    job = {"run": hangs_once(witness), "nodes": nodes, "retry": {"lost": retries}}
    target.submit(**job)
    witness.await_starts(nodes)
    kill_at_once(supervisor_of(witness, rank, which))
    if retries:
        eventually(witness.ends)  # Without a reader, who might help it along.
        record = target.wait()
        assert [attempt["reason"] for attempt in record["attempts"]] == ["lost", None]
    else:
        assert ending(target.wait())[:2] == ("failed", "lost")
        witness.check(starts=nodes, ends=0)
        record = target.run(**job)
    assert record["state"] == "succeeded"
    witness.check(starts=2 * nodes, ends=nodes)


def replaces_a_job_that_is_slow_to_die(target, witness):
    target.submit(run=witness.held(label="old", before=IGNORES_TERM), retry={"lost": 1})
    witness.await_starts()
    target.submit(run=witness.job(label="new"), if_active="replace")
    assert target.wait(2)["state"] == "succeeded"
    assert (target.record(1)["state"], target.record(1)["message"]) == ("cancelled", "replaced by run 2")
    witness.check(starts=2, ends=1)
    assert [start.label for start in witness.starts()] == ["old", "new"]
