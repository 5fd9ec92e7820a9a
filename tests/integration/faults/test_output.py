"""Programs that write far too much, or what no terminal should see."""

import hashlib
import os
import random
import re
import signal

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from ansible_collections.jobyard.core.plugins.module_utils._store import logs
from support.target import until
from support.waiting import eventually

pytest_plugins = ["support.target"]

MIB = 1 << 20
# Reset, title, clipboard, cursor, a device string, and a CSI in one character.
CODES = "\x1bc\x1b]0;title\x07\x1b]52;c;AAAA\x1b\\\x1b[2J\x1bPq\x1b\\\x9b2J\x08"


def peak_memory(pid):
    return int(re.search(rb"VmHWM:\s*(\d+)", processes.read_proc(pid, "status"))[1]) << 10


def digests(log):
    """Of each source's bytes, read as a follower reads them."""
    found, offset = {}, 0
    while entries := logs.read(log, offset, MIB):
        offset += len(entries)
        for source, output in logs.decode(entries):
            found.setdefault(source, hashlib.sha256()).update(output)
    return {source: digest.hexdigest() for source, digest in found.items()}


@pytest.mark.parametrize("mebibytes", [48, pytest.param(512, marks=pytest.mark.slow)])
def test_a_flood_from_two_ranks_is_kept_whole_in_bounded_memory(target, witness, mebibytes):
    """The leader's rank writes any bytes, and the follower's one line without end, at first to a leader that stalls."""
    target.variables["jobyard_timeouts"]["silence"] = "5m"
    blocks = [random.Random(0).randbytes(MIB), b"x" * (MIB - 256) + bytes(range(256)).replace(b"\n", b"\r")]
    expected = {}
    for rank, block in enumerate(blocks):
        (target.marks / f"block{rank}").write_bytes(block)
        digest = hashlib.sha256()
        for _ in range(mebibytes):
            digest.update(block)
        expected[str(rank)] = digest.hexdigest()
    flood = f'for _ in $(seq {mebibytes}); do cat "$MARKS/block$RANK"; echo >> "$MARKS/blocks$RANK"; done'
    target.submit(nodes=2, run=witness.job(f"{until('go')}; {flood}; {witness.hold}"))
    witness.await_starts(2)
    leader, follower = (target.supervisor(host)[1] for host in ("n1", "n2"))
    before = [peak_memory(pid) for pid in (leader, follower)]

    os.kill(leader, signal.SIGSTOP)
    target.mark("go")
    counts = []

    def has_stalled():
        counts.append(len(target.marked("blocks1")))
        return counts[-1] >= 3 and counts[-20:] == counts[-1:] * 20

    eventually(has_stalled)
    os.kill(leader, signal.SIGCONT)
    assert counts[-1] < mebibytes
    eventually(lambda: len(target.marked("blocks0") + target.marked("blocks1")) == 2 * mebibytes, timeout=250)
    assert max(peak_memory(pid) - base for pid, base in zip((leader, follower), before, strict=True)) < 24 * MIB
    witness.release()
    assert target.wait()["state"] == "succeeded"
    log = target.stored().attempt(1).log
    assert digests(log) == expected
    log.unlink()
    witness.check(starts=2, ends=2)


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_the_command_follows_a_gigabyte_in_bounded_memory(local_user, witness):
    def follow(mebibytes):
        """Half in lines, and half without a line end. Returns the peak of the command's largest process."""
        half = mebibytes * MIB // 2
        body = f"head -c {half} < <(yes {'x' * 1023}); head -c {half} /dev/zero | tr '\\0' x"
        command = local_user.start("jobyard", "run", local_user.job(run=witness.job(body)))
        assert sum(map(len, iter(lambda: command.stdout.buffer.read(MIB), b""))) == 2 * half + 1
        _, status, used = os.wait4(command.pid, 0)
        assert status == 0
        return used.ru_maxrss << 10

    small, large = follow(2), follow(1024)
    local_user.jobyard("remove", local_user.name)
    assert large - small < 64 * MIB
    witness.check(starts=2, ends=2)


def test_escape_codes_stay_in_the_log_and_reach_no_terminal(local_user, witness):
    said = f"before{CODES}after\n".encode() + b"\xff\xfe\n"
    (local_user.marks / "said").write_bytes(said)
    file = local_user.job(run=witness.job('cat "$MARKS/said"') + "exit 1")
    results = [local_user.jobyard("run", file, exits=1), local_user.jobyard("status", file)]
    hook = '{before_submit: "cat $MARKS/said; exit 1"}'
    results.append(local_user.jobyard("run", file, "--set", f"hooks={hook}", exits=2))
    for shown in (result.stdout + result.stderr for result in results):
        assert "before" in shown and "after" in shown
        assert re.findall("[\x00-\x08\x1b\x9b]", shown) == []
    (log,) = local_user.home.rglob("attempt-1/log")
    assert digests(log) == {"0": hashlib.sha256(said).hexdigest()}
    witness.check(starts=1, ends=1)
