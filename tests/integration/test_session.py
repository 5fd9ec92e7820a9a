"""runner.connect: many calls over one playbook and one connection to each host, and nothing left afterwards."""

import json
import os
import pickle
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pexpect
import pytest
from jobyard import Conflict, InvalidJob, Unreachable, runner
from support.files import files_holding
from support.user import HOLD, MARK, command_lines, variables_of
from support.waiting import eventually, is_running


class Desk:
    """A user of Python, whose inventory notes each start of Ansible, and each start of a runtime on a target."""

    def __init__(self, user, cluster, temporary):
        self.user, self.temporary = user, Path(temporary)
        self._sshd_log = cluster.path / "log/sshd-1.log"
        self._earlier_logins = 0
        self._earlier_logins = self.logins()
        python = self._program("python", f'echo $$ >> {user.marks}/runtimes; exec /usr/bin/python3 "$@"')
        # Without a master, each connection is a login.
        variables = {"ansible_python_interpreter": str(python), "ansible_ssh_args": "-o ControlMaster=no"}
        listed = {"pair": ["node01", "node02"], "_meta": {"hostvars": dict.fromkeys(["node01", "node02"], variables)}}
        script = self._program("inventory", f"echo $PPID >> {user.marks}/playbooks; echo '{json.dumps(listed)}'")
        self.inventory = [str(each) for each in [*user.inventories, script]]

    def _program(self, name, text):
        path = self.user.home / name
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return path

    def job(self, label="", run=MARK, **fields):
        env = {"MARKS": str(self.user.marks)}
        return {"name": self.user.name + label, "target": "node01", "run": run, "env": env, **fields}

    def pids(self, kind):
        return [int(pid) for pid in self.user.marked(kind)]

    def logins(self):
        return self._sshd_log.read_text().count("Accepted publickey") - self._earlier_logins

    def processes(self):
        """All that jobyard has started on the controller, by pid."""
        own = f"HOME={self.user.home}".encode()
        return {int(pid): line for pid, line in command_lines().items() if own in variables_of(pid)}

    def leftovers(self):
        return [*self.processes().items(), *filter(is_running, self.pids("runtimes")), *self.temporary.iterdir()]

    def script(self, text):
        """A program that has the session `yard`, and has used it."""
        start = f"""
        import os, signal, sys, time
        from jobyard import runner
        yard = runner.connect({self.inventory!r})
        job = yard.run({self.job(run=f"echo begun; {HOLD}")!r}, wait=False)
        """
        return [sys.executable, "-c", textwrap.dedent(start) + textwrap.dedent(text)]


@pytest.fixture
def desk(user, ssh, short_tmpdir, monkeypatch):
    monkeypatch.setenv("HOME", str(user.home))
    monkeypatch.setenv("TMPDIR", short_tmpdir)
    monkeypatch.setattr("tempfile.tempdir", short_tmpdir)
    monkeypatch.delenv("JOBYARD_HOME", raising=False)
    monkeypatch.chdir(user.folder)
    yield Desk(user, ssh, short_tmpdir)
    user.finish()


@pytest.fixture
def yard(desk):
    with runner.connect(desk.inventory) as session:
        yield session


def test_many_calls_take_one_playbook_and_one_login_and_closing_leaves_nothing(desk, yard, capfd):
    jobs = [yard.run(desk.job(f"-{n}", f"echo {n} | tee n.txt", outputs=["n.txt"]), wait=False) for n in range(3)]
    assert [job.wait().logs() for job in jobs] == ["0\n", "1\n", "2\n"]
    assert (yard.get(jobs[1].name, target="node01").fetch() / "n.txt").read_text() == "1\n"
    assert [job.ok for job in yard.run_all([desk.job("-a"), desk.job("-b", "false")])] == [True, False]
    jobs[0].remove()
    listed = [job.name.removeprefix(desk.user.name) for job in yard.jobs(target="node01") if desk.user.name in job.name]
    assert listed == ["-1", "-2", "-a", "-b"]
    assert [row["removed_runs"] for row in yard.prune("1d", name=jobs[1].name, target="node01") if row["name"]] == [[]]
    assert (len(desk.pids("playbooks")), desk.logins(), len(desk.pids("runtimes"))) == (1, 1, 1)

    yard.close()
    assert desk.processes() == {}
    eventually(lambda: not desk.leftovers())
    assert capfd.readouterr() == ("", "")


def test_a_job_outlives_its_session_and_so_does_its_handle(desk):
    with runner.connect(desk.inventory) as yard:
        job = yard.run(desk.job(run=HOLD), wait=False)
        copy = pickle.loads(pickle.dumps(job))
    desk.user.finish()
    assert job.wait().ok and copy.refresh().ok
    assert len(desk.pids("playbooks")) == 3
    eventually(lambda: not desk.leftovers())


def test_threads_call_side_by_side(desk, yard):
    with ThreadPoolExecutor(9) as pool:
        held = pool.submit(yard.run, desk.job("-held", HOLD))
        racers = [pool.submit(yard.run, desk.job("-same")) for _ in range(4)]
        logs = [[] for _ in range(4)]
        others = [pool.submit(yard.run, desk.job(f"-{n}", f"echo {n}"), on_log=logs[n].append) for n in range(4)]
        assert sorted(each.result().changed for each in racers) == [False, False, False, True]
        assert all(each.result().ok for each in others) and logs == [["0"], ["1"], ["2"], ["3"]]
        assert not held.done()
        desk.user.finish()
        assert held.result().ok
    assert (desk.user.marked("ran"), len(desk.pids("playbooks")), desk.logins()) == (["node01"], 1, 1)


def test_threads_expand_a_slow_variable_side_by_side(desk):
    slow = desk.user.home / "slow.yml"
    slow.write_text("""all: {vars: {jobyard_env: {WORD: "{{ lookup('pipe', 'sleep 0.3; echo late') }}"}}}""")
    with runner.connect([*desk.inventory, slow]) as yard, ThreadPoolExecutor(4) as pool:
        jobs = pool.map(yard.run, [desk.job(f"-{n}", "echo $WORD", target="pair") for n in range(4)])
        assert [job.logs() for job in jobs] == ["late\n"] * 4


def add_filters(desk):
    """Ansible loads `early` and then `late`, which makes the file that is returned and takes a while."""
    filters, loading = desk.user.home / ".ansible/plugins/filter", desk.user.home / "loading"
    filters.mkdir(parents=True)
    plugin = "class FilterModule:\n    def filters(self): return dict({}=str.upper)\n"
    (filters / "early.py").write_text(plugin.format("early"))
    (filters / "late.py").write_text(f"import os\nos.system('touch {loading}; sleep 2')\n" + plugin.format("late"))
    return loading


def test_a_call_that_is_interrupted_while_filters_load_loses_none_of_them(desk):
    loading, file = add_filters(desk), desk.user.home / "job.yml.j2"
    file.write_text(json.dumps(desk.job("-filtered", "echo {{ 'word' | late }}")))
    script = desk.script(f"""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    job.cancel()
    try:
        yard.run({str(file)!r})
    except KeyboardInterrupt:
        print(yard.run({str(file)!r}).logs(), end="")
    """)
    with subprocess.Popen(script, stdout=subprocess.PIPE, text=True) as python:
        eventually(loading.exists)
        python.send_signal(signal.SIGINT)
        assert python.stdout.read() == "WORD\n"


def test_a_thread_finds_a_filter_that_another_is_still_loading(desk):
    loading = add_filters(desk)
    inventory = desk.user.home / "filtered.yml"
    inventory.write_text("""all: {vars: {jobyard_env: {WORD: "{{ 'word' | late }}"}}}""")
    with runner.connect([*desk.inventory, inventory]) as yard, ThreadPoolExecutor(1) as pool:
        first = pool.submit(yard.run, desk.job("-first", "echo $WORD"))
        eventually(loading.exists)
        second = yard.run(desk.job("-second", "echo $WORD"))
        assert (first.result().logs(), second.logs()) == ("WORD\n", "WORD\n")


def test_closing_ends_another_threads_call_and_not_its_job(desk, yard):
    lines = []
    with ThreadPoolExecutor() as pool:
        following = pool.submit(yard.run, desk.job(run=f"echo begun; {HOLD}; {MARK}"), on_log=lines.append)
        eventually(lambda: lines)
        yard.close()
        with pytest.raises(Unreachable, match="The session was closed during this call"):
            following.result()
    eventually(lambda: not desk.leftovers())
    desk.user.finish()
    eventually(lambda: desk.user.marked("ran"))


def test_it_reconnects_when_ssh_is_killed_between_calls_and_during_one(desk, yard):
    def kill_ssh():
        (pid,) = [pid for pid, line in desk.processes().items() if line.startswith(b"ssh\0")]
        os.kill(pid, signal.SIGKILL)

    def on_log(line):
        lines.append(line)
        if line == "begun":
            kill_ssh()
            desk.user.finish()

    job, lines = yard.run(desk.job(run=f"echo begun; {HOLD}; echo ended"), wait=False), []
    kill_ssh()
    assert job.wait(on_log=on_log).ok
    assert (lines, len(desk.pids("playbooks")), desk.logins()) == (["begun", "ended"], 1, 3)


@pytest.mark.parametrize("victim", ["ansible-playbook", "its worker"])
def test_a_playbook_that_dies_fails_the_call_under_way_and_is_started_again(desk, yard, victim):
    def kill(_line):
        (ssh,) = [pid for pid, line in desk.processes().items() if line.startswith(b"ssh\0")]
        worker = int(Path(f"/proc/{ssh}/stat").read_text().rpartition(")")[2].split()[1])
        os.kill(worker if victim == "its worker" else desk.pids("playbooks")[-1], signal.SIGKILL)

    job = yard.run(desk.job(run=f"echo begun; {HOLD}"), wait=False)
    with pytest.raises(Unreachable, match="Ansible"):
        job.wait(on_log=kill)
    assert job.refresh().state == "running"
    kill("")
    eventually(lambda: not any(line.startswith(b"ssh\0") for line in desk.processes().values()))
    assert job.cancel().state == "cancelled"
    assert len(desk.pids("playbooks")) == 3
    yard.close()
    eventually(lambda: not desk.leftovers())


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("", 0),
        ("job.wait(on_log=lambda _: os.kill(os.getpid(), signal.SIGKILL))", -signal.SIGKILL),
        ("os.kill(os.getpid(), signal.SIGTERM)", -signal.SIGTERM),
    ],
    ids=["exit", "kill", "term"],
)
def test_nothing_is_left_when_python_ends_without_closing(desk, ending, status):
    ended = subprocess.run(desk.script(ending), capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (status, "")
    assert len(desk.pids("runtimes")) == 1
    eventually(lambda: not desk.leftovers())


def test_nothing_is_left_when_python_is_killed_while_ansible_starts(desk):
    slow = desk.user.home / "slow"
    slow.write_text(f"#!/bin/sh\nMARKS={desk.user.marks}; {HOLD}; echo {{}}\n")
    slow.chmod(0o755)
    desk.inventory.append(str(slow))
    with subprocess.Popen(desk.script("")) as python:
        eventually(lambda: desk.pids("playbooks"))
        python.kill()
    desk.user.finish()
    eventually(lambda: not desk.leftovers())


@pytest.mark.parametrize("moment", ["os.remove", "ready"])
def test_a_kill_of_python_and_ansible_together_leaves_no_secret_in_a_file(desk, moment):
    secrets = [os.urandom(12).hex() for _ in range(2)]
    script = f"""
    import os, signal, sys
    from jobyard import runner
    def stop(event, arguments=()):
        if event == {moment!r} and (event != "os.remove" or str(arguments[0]).endswith("/command")):
            os.write(1, b"now\\n")
            os.kill(os.getpid(), signal.SIGSTOP)
    sys.addaudithook(stop)
    yard = runner.connect(extra_vars={{"TOKEN": os.environ.pop("FIRST")}})
    stop("ready")
    """
    variables = os.environ | {"FIRST": secrets[0], "SECOND": secrets[1]}
    with subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(script)], env=variables, stdout=subprocess.PIPE
    ) as python:
        assert python.stdout.readline() == b"now\n"
        desk.user.kill(python)
    assert list(desk.temporary.iterdir())
    assert not files_holding(secrets, [desk.temporary])


def test_a_session_that_nothing_refers_to_ends(desk):
    job = runner.connect(desk.inventory).run(desk.job())
    assert job.refresh().ok and len(desk.pids("playbooks")) == 1
    del job
    eventually(lambda: not desk.leftovers())


def test_a_forked_child_has_its_own_playbook_and_neither_ends_nor_holds_its_parents(desk):
    script = """
    if not os.fork():
        print("child", job.refresh().run_number, flush=True)
        yard.close()
        sys.exit()
    os.wait()
    print("parent", job.refresh().run_number, flush=True)
    if not os.fork():
        print(os.getpid(), flush=True)
        sys.stdin.read()
        os._exit(0)
    os.kill(os.getpid(), signal.SIGKILL)
    """
    with subprocess.Popen(desk.script(script), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as python:
        assert [python.stdout.readline() for _ in range(2)] == ["child 1\n", "parent 1\n"]
        child = int(python.stdout.readline())
        eventually(lambda: [each for each in desk.leftovers() if each != (child, desk.processes()[child])] == [])
    assert len(desk.pids("playbooks")) == 2


def test_ctrl_c_ends_one_call_and_leaves_the_session(desk):
    program, *arguments = desk.script("""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        job.wait(on_log=print)
    except KeyboardInterrupt:
        print("it is", job.refresh().state, "and then", job.cancel().state)
    """)
    python = pexpect.spawn(program, arguments, encoding="utf-8", timeout=120)
    python.expect("begun")
    python.sendintr()
    assert python.read().strip() == "^Cit is running and then cancelled"
    assert (python.wait(), len(desk.pids("playbooks")), desk.logins()) == (0, 1, 1)
    eventually(lambda: not desk.leftovers())


def test_a_submit_that_is_interrupted_during_its_login_starts_no_job_later(desk):
    slow = desk.user.home / "slow-python"
    slow.write_text(f'#!/bin/sh\nMARKS={desk.user.marks}; echo $$ >> $MARKS/login; {HOLD}; exec /usr/bin/python3 "$@"')
    slow.chmod(0o755)
    script = f"""if True:
        import signal
        from jobyard import runner
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with runner.connect({desk.inventory!r}, extra_vars=dict(ansible_python_interpreter="{slow}")) as yard:
            try:
                yard.run({desk.job("-interrupted")!r})
            except KeyboardInterrupt:
                print("interrupted", flush=True)
            yard.run({desk.job("-next")!r})
            print([job.name for job in yard.jobs(target="node01") if "{desk.user.name}" in job.name])
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as python:
        eventually(lambda: desk.pids("login"))
        python.send_signal(signal.SIGINT)
        assert python.stdout.readline() == "interrupted\n"
        desk.user.finish()
        assert python.stdout.read() == f"['{desk.user.name}-next']\n"


def test_each_call_has_the_folder_the_files_and_the_variables_of_its_moment(desk, yard, monkeypatch):
    text = """
    name: %s
    workdir: .
    secrets: [TOKEN]
    env: {RENDERED: "{{ lookup('env', 'WORD') }}"}
    run: echo $(cat word.txt) $RENDERED $WORD ${ONCE-unset} ${ANSIBLE_RUN_TAGS-unset} $(expr length "$TOKEN")
    """
    monkeypatch.setenv("ONCE", "set")
    for folder, word, once in [("a", "first", "set"), ("a", "second", "unset"), ("b", "third", "unset")]:
        (desk.user.folder / folder).mkdir(exist_ok=True)
        monkeypatch.chdir(desk.user.folder / folder)
        monkeypatch.setenv("WORD", word)
        monkeypatch.setenv("TOKEN", f"made-up-{word}")
        Path("word.txt").write_text(word)
        Path("job.yml.j2").write_text(textwrap.dedent(text % folder))
        assert yard.run("job.yml.j2").logs() == f"{word} {word} {word} {once} unset {8 + len(word)}\n"
        monkeypatch.delenv("ONCE", raising=False)
    assert len(desk.pids("playbooks")) == 1


def test_a_calls_own_variables_outrank_the_sessions_for_that_call(desk):
    job = {"name": desk.user.name, "run": "echo $A $B"}
    variables = {"jobyard_env": {"A": "{{ a }}"}, "jobyard_setup": "export B=session"}
    with runner.connect(extra_vars=variables) as yard:
        assert yard.run(job, extra_vars={"jobyard_setup": "export B=call"}).logs() == "{{ a }} call\n"
        assert yard.run(job, again=True).logs() == "{{ a }} session\n"


def test_errors_are_as_documented_and_leave_the_session(desk, yard):
    job = yard.run(desk.job(run=f"echo begun; {HOLD}"), wait=False)
    with pytest.raises(InvalidJob, match=r'^time: "240" has no unit'):
        yard.run(desk.job(time=240))
    with pytest.raises(InvalidJob, match="There is no job"):
        yard.get("absent", target="node01")
    with pytest.raises(InvalidJob, match="nowhere"):
        yard.run(desk.job(target="nowhere"))
    with pytest.raises(Conflict):
        yard.run(desk.job(run="true"))
    with pytest.raises(TimeoutError):
        job.wait(timeout=1)
    with pytest.raises(ZeroDivisionError):
        job.wait(on_log=lambda _: 1 / 0)
    assert job.cancel().state == "cancelled"
    assert (len(desk.pids("playbooks")), desk.logins()) == (1, 1)


def test_a_host_that_was_unreachable_is_tried_again(desk, yard, ssh):
    ssh.daemon("stop", "sshd-1")
    try:
        with pytest.raises(Unreachable, match="node01 is unreachable"):
            yard.run(desk.job())
    finally:
        ssh.daemon("start", "sshd-1")
    assert yard.run(desk.job()).ok


@pytest.mark.parametrize(("text", "message"), [(None, "there is no such inventory"), ("all: [", "Failed to parse")])
def test_connect_refuses_a_bad_inventory_and_leaves_nothing(desk, text, message):
    if text:
        Path("bad.yml").write_text(text)
    with pytest.raises(InvalidJob, match=message):
        runner.connect("bad.yml")
    assert desk.leftovers() == []
