from pathlib import Path

from ansible_collections.jobyard.core.plugins.module_utils._supervisor.journal import Journal


def test_a_tail_is_one_sources_last_lines_as_a_terminal_left_them(tmp_path):
    journal = Journal(tmp_path / "log")
    journal.add("0", b"".join(b"%d\r\n" % number for number in range(20)) + b"10%\r50%")
    journal.add("0", b"\r99%\r")
    journal.add("1", b"\xff\n")
    assert journal.tail("0") == [*map(str, range(11, 20)), "99%"]
    assert (journal.tail(None), journal.tail("2")) == (["\ufffd"], [])


def test_a_full_disk_is_noted_and_the_tail_kept():
    journal = Journal(Path("/dev/full"))
    journal.add("0", b"last words\n")
    assert journal.problem == "part of the log could not be written (No space left on device)"
    assert journal.tail("0") == ["last words"]
