"""Slurm with cgroup v2, and a store on NFS. Each fixture submits its jobs together, so that their waits overlap."""

from collections import defaultdict

import pytest
from support.guest import booted
from support.memory import AUTO, climb

# Emulation takes several times as long on a loaded machine. The guest's own waits end much sooner.
pytestmark = [pytest.mark.xdist_group("guest"), pytest.mark.timeout(2400)]


def hog(size):
    return f"dd if=/dev/zero of=/dev/null bs={size} count=1"


def saver(seconds):
    return f'/programs/saver "$JOB_NAME" {seconds}'


HOG = hog("300M")
OUT_OF_MEMORY = {
    "rank": {"run": f"exec {HOG}"},
    "child-then-1": {"run": f"{HOG} || exit 1"},
    "child-then-0": {"run": f"{HOG} || true"},
    "second-node": {"run": f'[ "$(hostname)" = n1 ] || {HOG} || true', "nodes": 2},
    "task-of-srun": {"script": f"srun {HOG}"},
    "task-on-second-node": {"script": f"#SBATCH --nodes=2\nsrun --nodes=1 --nodelist=n2 {HOG} || exit 1"},
}
FORGIVING = {"task-then-0": {"script": f"srun {HOG} || true"}}
RANK = {"run": f"exec {saver(10)}"}
CHILDREN = {"run": f"{saver(10)}; true", "nodes": 2}
TASKS = {"script": f"#SBATCH --nodes=2\nsrun {saver(10)}"}
CANCELLED = {"scancel-rank": RANK, "cancel-children": CHILDREN}
# These end by themselves within a minute and a half.
AT_A_LIMIT = {
    "limit-children": {**CHILDREN, "time": "1m"},
    "limit-tasks": {**TASKS, "time": "1m"},
}
SIGNAL = {"run": f"exec {saver(5)}", "procs": 2, "time": "2m", "slurm": {"signal": "USR1@50"}}
WARNED = {
    "signal-one-node": SIGNAL,
    "signal-two-nodes": {**SIGNAL, "nodes": 2},
    "checkpoint": {
        "script": f'#SBATCH --nodes=2\nsrun --export=NONE {saver(5)}\ntouch "$JOB_DONE_FILE"',
        "time": "2m",
        "checkpoint": {"signal": "USR1", "before": "1m"},
    },
}


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    with booted(tmp_path_factory.mktemp("guest")) as guest:
        yield guest


@pytest.fixture(scope="module")
def signalled(guest):
    return guest.submit(CANCELLED | AT_A_LIMIT | WARNED)


@pytest.fixture(scope="module")
def hogs(guest):
    jobs = OUT_OF_MEMORY | FORGIVING
    return guest.submit({name: {**job, "resources": {"memory": "120M"}} for name, job in jobs.items()})


def await_ready(guest, job, count):
    guest.until(f'[ "$(grep -sc ready /marks/{job.name})" = {count} ]')


def marks(guest, job):
    """Each is a node, a pid, an event and the guest's time."""
    return [line.split() for line in guest.run_as_root("cat", f"/marks/{job.name}").splitlines()]


def events(guest, job):
    """What each process has noted, in the order of their nodes."""
    noted = defaultdict(list)
    for node, pid, event, _ in marks(guest, job):
        noted[node, pid].append(event)
    return [noted[process] for process in sorted(noted)]


@pytest.mark.parametrize("name", CANCELLED)
def test_a_cancel_gives_one_term_and_time_to_save(guest, signalled, name):
    job, count = signalled[name], CANCELLED[name].get("nodes", 1)
    await_ready(guest, job, count)
    if name.startswith("scancel"):
        guest.run("scancel", job.slurm_id)
    else:
        job.call("cancel", force=False)
    assert (job.wait()["state"], events(guest, job)) == ("cancelled", [["ready", "TERM", "saved"]] * count)


def test_a_limit_gives_ranks_one_term_and_time_to_save(guest, signalled):
    job = signalled["limit-children"]
    assert (job.wait()["reason"], events(guest, job)) == ("timeout", [["ready", "TERM", "saved"]] * 2)


def test_a_limit_gives_tasks_slurms_terms_and_time_to_save(guest, signalled):
    job = signalled["limit-tasks"]
    # Under plain sbatch too, a step gets two TERMs in quick succession, which may merge.
    as_under_sbatch = (["ready", "TERM", "saved"], ["ready", "TERM", "TERM", "saved"])
    assert job.wait()["reason"] == "timeout"
    assert [noted in as_under_sbatch for noted in events(guest, job)] == [True, True], marks(guest, job)


@pytest.mark.parametrize(("name", "count"), [("signal-one-node", 2), ("signal-two-nodes", 4), ("checkpoint", 2)])
def test_a_warning_reaches_each_process_once(guest, signalled, name, count):
    job = signalled[name]
    assert (job.wait()["state"], events(guest, job)) == ("succeeded", [["ready", "USR1", "saved"]] * count)


@pytest.mark.parametrize("name", OUT_OF_MEMORY)
def test_whichever_process_runs_out_of_memory_the_reason_is_oom(hogs, name):
    record = hogs[name].wait()
    assert (record["state"], record["reason"]) == ("failed", "oom"), (record["message"], hogs[name].slurm_state())


def test_a_script_may_do_without_a_step_that_has_run_out_of_memory(hogs):
    job = hogs["task-then-0"]
    assert (job.wait()["state"], job.slurm_state()) == ("succeeded", "COMPLETED")


@pytest.mark.slow
def test_a_child_that_runs_out_of_memory_makes_the_job_climb(guest):
    def run(command):
        fields = {"run": command, "resources": AUTO, "retry": {"oom": 1}, "slurm": {"partition": "small"}}
        return guest.submit({"climber": fields})["climber"].wait()

    assert climb(run("true")) == [(1000, None)]  # The next run begins on the lowest rung.
    record = run(f"{hog('850M')} || true")
    assert (record["state"], climb(record)) == ("succeeded", [(768, "oom"), (1000, None)])


# A node has just looked for the marker, so NFS would go on saying for 30 s that there is none.
PROMPTLY = 10


def delay_of_term(guest, job, since):
    return max(float(moment) for _, _, event, moment in marks(guest, job) if event == "TERM") - since


@pytest.mark.slow
def test_an_attempt_that_is_fenced_off_stops_in_spite_of_the_negative_cache(guest):
    (job,) = guest.submit({"fenced": {"run": f"exec {saver(0)}", "nodes": 2}}).values()
    await_ready(guest, job, 2)
    publish = "from jobyard._store.store import run_at; run_at(sys.argv[2]).attempt(1).publish('fence', {})"
    guest.run("python3", "-ISc", f"import sys; sys.path.insert(0, sys.argv[1]); {publish}", guest.runtime, job.folder)
    since = guest.now()
    job.wait()
    assert delay_of_term(guest, job, since) < PROMPTLY


def test_a_cancel_that_misses_slurm_is_seen_in_spite_of_the_negative_cache(guest):
    jobs = {"unheard": {"run": f"exec {saver(0)}"}}
    (job,) = guest.submit(jobs, jobyard_env={"PATH": "/programs/deaf:/usr/bin"}).values()
    await_ready(guest, job, 1)
    since = guest.now()
    assert [record["state"] for record in job.call("cancel", force=False)["records"]] == ["cancelled"]
    assert delay_of_term(guest, job, since) < PROMPTLY


@pytest.mark.slow
def test_a_disk_that_is_found_full_when_the_log_is_closed_leaves_a_success(guest):
    # NFS takes the line into its cache, and reports the full disk at close().
    jobs = {"full": {"run": "! head -c 9M /dev/zero 2>/dev/null >filler && echo done"}}
    (job,) = guest.submit(jobs, jobyard_home="/small/jobyard").values()
    job.await_departure()
    guest.run("find", "/small", "-name", "filler", "-delete")
    record = job.wait()
    assert (record["state"], record["reason"]) == ("succeeded", None), record["message"]
    assert guest.run_as_root("stat", "--format=%s", f"/export{job.folder}/attempt-1/log") == "0\n"


# /tmp/node is a further mount of /home, and stands for a node that looks just before another copies the files apart.
STALE_NODE = """
import pathlib, sys
sys.path.insert(0, sys.argv[1])
from jobyard._store import job_dir, sharing, store
run = store.run_at(sys.argv[2])
there = pathlib.Path(run.intent["job_dir"].replace("/home", "/tmp/node", 1))
def write():
    try:
        (there / "lib/code").open("a").close()
        print("allowed")
    except PermissionError:
        print("refused")
(there / "lib/code").read_text()
job_dir.fill(run)
write()
sharing.refresh(there)
write()
"""


@pytest.mark.slow
def test_sharing_and_copying_apart_go_by_the_server_and_not_by_a_nodes_cache(guest, tmp_path):
    for name in ("src/code", "moved/code", "lib/code"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(f"{name}\n")
    # The first node shares the files, and has unpacked the one that the second puts another in place of.
    first = "[ $RANK = 0 ] || { mv moved/code old; echo own > moved/code; }"
    second = "[ $RANK = 0 ] || echo more >> src/code"
    for run, links, code in ((first, "2 1", "src/code"), (second, "1 1", "src/code more")):
        job = guest.submit({"sharer": {"run": run, "nodes": 2, "resume": True}}, tmp_path)["sharer"]
        record = job.wait()
        assert record["state"] == "succeeded", record["log_tail"]
        paths = [f"/export{record['job_dir']}/{name}/code" for name in ("src", "moved")]
        assert guest.run_as_root("stat", "--format=%h", *paths).split() == links.split()
        assert guest.run_as_root("cat", *paths).split() == [*code.split(), "own"]
    guest.run_as_root("sh", "-c", "mkdir /tmp/node && mount.nfs 127.0.0.1:/home /tmp/node -o vers=4.2,nosharecache")
    assert guest.run("python3", "-ISc", STALE_NODE, guest.runtime, job.folder).split() == ["refused", "allowed"]
