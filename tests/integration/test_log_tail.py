"""The end of a log, which costs the same however long the log is."""

import pexpect
import pytest
from jobyard import runner
from support.engine import Play
from support.tail import tail_of
from support.user import HOLD
from support.waiting import eventually

pytest_plugins = ["support.target"]


@pytest.mark.parametrize(
    ("fields", "options", "expected"),
    [
        ({}, {}, ["c", "d"]),
        ({}, {"wait": True}, ["c", "d"]),
        ({"procs": 2}, {"rank": 0}, ["c", "d"]),
        ({"matrix": {"X": [1, 2]}}, {"point": "X=2"}, ["c", "d"]),
        ({"matrix": {"X": [1, 2]}}, {}, ["[X=1] c", "[X=1] d", "[X=2] c", "[X=2] d"]),
    ],
)
def test_a_longer_log_takes_no_more_reading(target, fields, options, expected):
    target.pool = 1
    run = target.run(run="printf '%s\\n' a b c d", **fields)
    logs = list(target.stored(run["run_number"]).path.glob("**/log"))
    read = []
    for line_count in (100_000, 3_000_000):
        for log in logs:
            log.write_bytes(b"0| before\n" * line_count + log.read_bytes())
        lines, count = tail_of(Play(target), target, tail=2, **options)
        assert lines == expected
        read.append(count)
    assert read[0] == read[1] and 0 < read[0] < 200_000


def test_the_search_for_a_silent_rank_ends_and_says_so(target):
    target.run(run="echo early", procs=2)
    with target.stored().attempt(1).log.open("ab") as log:
        log.write((b"0| " + b"x" * 996 + b"\n") * 30_000)
    lines, count = tail_of(Play(target), target, tail=1, rank=1)
    assert lines == [
        "Only the log's last 8 MiB were searched, and they have fewer lines. Without --tail, all of it is read."
    ]
    assert count < 15 << 20


def test_only_a_terminal_attaches_near_the_end(local_user, monkeypatch):
    user = local_user
    job = user.job(run=f"seq --format line-%.0f. 5000; {HOLD}; echo last")
    user.jobyard("run", "-d", job)
    monkeypatch.setenv("HOME", str(user.home))
    with runner.connect() as yard:
        handle = yard.get(user.name)
        eventually(lambda: handle.logs(tail=2) == "line-4999.\nline-5000.\n")
    terminals = [user.on_terminal("run", job), user.on_terminal("logs", "-f", job)]
    for terminal in terminals:
        terminal.expect_exact(f"Starting near the end of the log. `jobyard logs {user.name}` shows all of it.")
        terminal.expect_exact("line-5000.")
        assert terminal.before.count("line-") == 99
    whole, end = user.start("jobyard", "logs", "-f", job), user.start("jobyard", "logs", "-f", "--tail", 1, job)
    assert (whole.stdout.readline(), end.stdout.readline()) == ("line-1.\n", "line-5000.\n")
    user.finish()
    assert end.communicate()[0] == "last\n"
    whole.communicate()
    for terminal in terminals:
        terminal.expect_exact("last")
        terminal.expect(pexpect.EOF)


def test_an_empty_log_is_called_so(local_user):
    job = local_user.job(run="true")
    local_user.jobyard("run", job)
    shown = local_user.jobyard("logs", job)
    assert (shown.stdout, shown.stderr) == ("", "The log is empty.\n")
