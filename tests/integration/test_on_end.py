import http.server
import json
import multiprocessing
import queue
import shutil
import signal
import threading

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from support.cluster import ROOT
from support.hooks import TELL, told
from support.target import until
from support.waiting import eventually, is_running

pytest_plugins = ["support.target"]

HOOKS = {"on_end": TELL}
SECRET = "https://chat.example.org/hooks/T0KEN-0123456789"
WITH_SECRET = {"secrets": ["URL"], "secret_values": {"URL": SECRET}}


def files_with(text, folder):
    return [path for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def lose(target):
    """Kill the supervisor, so that only a reader can end the run."""
    eventually(lambda: target.stored().attempt(1).has("start"))
    pids = target.supervisor()
    for number in (signal.SIGSTOP, signal.SIGKILL):
        processes.send(pids, number)
    eventually(lambda: not any(map(is_running, pids)))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"run": "true"}, "succeeded,,0"),
        ({"run": "exit 7", "retry": {"error": 2}}, "failed,error,7"),
        ({"run": "sleep 600", "time": "1s"}, "failed,timeout,"),
        ({"run": "true", "nodes": 3}, "succeeded,,0"),
        ({"run": "exit $((N == 2 ? 3 : 0))", "matrix": {"N": [1, 2, 3, 4]}}, "failed,error,3"),
    ],
    ids=["success", "retries", "timeout", "gang", "sweep"],
)
def test_it_runs_once_for_a_run_that_nobody_follows(target, fields, expected):
    record = target.submit(hooks=HOOKS, **fields)
    assert told(target) == [expected]
    for host in record["hosts"]:
        target.wait(host=host)
    eventually(lambda: not target.processes())
    assert target.marked("ended") == [expected]


def test_a_cancel_runs_it_for_the_running_run_and_for_the_queued_one(target):
    (target.folder / "tell.sh").write_text(TELL)
    job = {"workdir": ".", "if_active": "queue", "hooks": {"on_end": "bash tell.sh"}}
    target.submit(run="sleep 600", **job)
    eventually(lambda: target.record()["state"] == "running")
    assert target.submit(run="sleep 601", **job)["on_end"]["state"] == "pending"
    target.cancel()
    told(target, 1)
    assert told(target, 2) == ["cancelled,,"] * 2


@pytest.mark.parametrize("has_failed_already", [False, True])
def test_a_failed_predecessor_runs_it_although_the_starting_folder_never_came(target, has_failed_already):
    (target.folder / "tell.sh").write_text(TELL)
    target.submit(run=f"{until('go')}; false")
    if has_failed_already:
        target.mark("go")
        target.wait()
    target.name, chdir = "next", target.path if has_failed_already else target.path / "never-made"
    hooks = {"on_end": 'bash "$JOB_DIR/tell.sh"'}
    target.submit(run="true", after=["job"], workdir=".", chdir=str(chdir), hooks=hooks)
    target.mark("go")
    assert told(target) == ["failed,dependency,"]


def test_of_racing_readers_of_a_lost_run_one_runs_it_as_the_submit_would_have(target, monkeypatch):
    monkeypatch.setenv("PLACE", "submit")
    target.submit(run="sleep 600", hooks={"on_end": f'{TELL}; echo "$PLACE $URL" >> "$MARKS/seen"'}, **WITH_SECRET)
    lose(target)
    assert target.marked("ended") == []
    monkeypatch.setenv("PLACE", "reader")
    forks = multiprocessing.get_context("fork")
    barrier = forks.Barrier(8)
    readers = [forks.Process(target=lambda: (barrier.wait(), target.record())) for _ in range(8)]
    for reader in readers:
        reader.start()
    for reader in readers:
        reader.join()
    assert [reader.exitcode for reader in readers] == [0] * 8
    assert told(target) == ["failed,lost,"]
    assert target.marked("seen") == [f"submit {SECRET}"]
    assert files_with(SECRET, target.home()) == []


def test_a_failure_is_recorded_masked_and_leaves_the_run_as_it_was(target):
    target.submit(run="true", hooks={"on_end": 'echo "cannot reach $URL"; exit 6'}, **WITH_SECRET)
    eventually(lambda: target.record()["on_end"]["state"] == "failed")
    record = target.record()
    assert record["state"] == "succeeded"
    assert record["on_end"]["message"] == "hooks.on_end exited with 6.\ncannot reach ********"
    assert (target.stored().path / "on-end.log").read_text() == "cannot reach ********\n"
    eventually(lambda: not target.processes())
    assert files_with(SECRET, target.home()) == []


def test_one_that_hangs_is_killed_with_its_children(target):
    target.variables["jobyard_timeouts"]["on_end"] = "1s"
    target.submit(run="true", hooks={"on_end": "setsid sleep 600 & sleep 600"})
    eventually(lambda: target.record()["on_end"]["state"] == "failed")
    assert "killed after 1s" in target.record()["on_end"]["message"]
    eventually(lambda: not target.processes())


def test_it_holds_up_no_later_run_and_is_not_repeated_if_it_is_killed(target):
    target.run(run="true", hooks={"on_end": f"{TELL}; sleep 600"})
    target.await_marks("ended")
    assert target.run(run="true; true")["state"] == "succeeded"
    assert target.record(1)["on_end"]["state"] == "running"
    runner = target.stored().read("on-end-claim")["process"]["pid"]
    processes.send([runner, *processes.descendants([runner])], signal.SIGKILL)
    eventually(lambda: "was killed on" in target.record(1)["on_end"]["message"])
    assert target.marked("ended") == ["succeeded,,0"]


def test_a_removal_that_finds_the_run_lost_lets_it_finish(target):
    (target.folder / "tell.sh").write_text(TELL)
    target.submit(run="sleep 600", workdir=".", hooks={"on_end": "sleep 1; bash tell.sh"})
    lose(target)
    target.remove(purge=True)
    assert target.marked("ended") == ["failed,lost,"]


def test_a_refused_submit_is_no_run_and_leaves_no_secret(target):
    with pytest.raises(InvalidJob):
        target.submit(run="true", hooks={**HOOKS, "before_submit": "false"}, **WITH_SECRET)
    assert files_with(SECRET, target.home()) == []
    assert not target.stored().has("on-end-claim")


def test_adding_it_to_an_active_run_warns(target):
    target.submit(run="sleep 600")
    assert "hooks.on_end has changed, but run 1 keeps" in target.lead(run="sleep 600", hooks=HOOKS)["warning"]


@pytest.fixture
def chat():
    """A webhook on loopback, which refuses any path but /hooks/T0KEN."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200 if self.path == "/hooks/T0KEN" else 404)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts = queue.Queue()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_the_example_posts_to_a_chat_after_the_command_has_gone(local_user, chat):
    shutil.copytree(ROOT / "examples/notify", local_user.folder, dirs_exist_ok=True)
    url = f"http://127.0.0.1:{chat.server_port}/hooks/T0KEN"
    local_user.jobyard("run", "-d", "job.yml", WEBHOOK_URL=url, no_proxy="127.0.0.1")
    assert chat.posts.get(timeout=90) == {"text": "notify: succeeded"}

    local_user.jobyard("run", "job.yml", "--set", "run=exit 3", WEBHOOK_URL=f"{url}-old", no_proxy="127.0.0.1", exits=1)
    assert chat.posts.get(timeout=90) == {"text": "notify: failed (error), exit code 3"}
    eventually(lambda: "HTTP Error 404" in local_user.jobyard("status", "job.yml").stdout)
    assert chat.posts.empty() and files_with("T0KEN", local_user.home) == []
