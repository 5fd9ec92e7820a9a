import pytest
from ansible_collections.jobyard.core.plugins.module_utils._store.logs import encode, harmless
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.log_text import LogText

ALONE = {"nodes": 1, "procs": 1, "hosts": ["n1"]}
GANG = {"nodes": 2, "procs": 1, "hosts": ["n1", "n2"]}


@pytest.mark.parametrize(
    ("record", "rank", "writes", "expected"),
    [
        (ALONE, None, [("setup0", b"a\n"), ("0", b"b\r\n")], "[setup] a\nb\n"),
        (GANG, None, [("setup1", b"a\n"), ("1", b"b\n")], "[setup n2] a\n[1] b\n"),
        (GANG, None, [("0", b"a"), ("0", b"b\n")], "[0] ab\n"),
        (GANG, None, [("0", b"a"), ("1", b"x\n"), ("0", b"b")], "[0] a\n[1] x\n[0] b\n"),
        (GANG, None, [("0", b"1%\r2%\n")], "[0] 1%\r[0] 2%\n"),
        (GANG, None, [("0", b"1%\r"), ("0", b"\n"), ("0", b"\n")], "[0] 1%\r\n[0] \n"),
        (GANG, 0, [("setup0", b"s\n"), ("0", b"a"), ("1", b"x\n"), ("0", b"b\n")], "ab\n"),
        (ALONE, None, [("0", b"caf\xc3"), ("0", b"\xa9 \xff\n")], "café \ufffd\n"),
    ],
)
def test_entries_become_prefixed_lines(record, rank, writes, expected):
    text = LogText(rank)
    assert "".join(text.feed(encode(*write), record) for write in writes) + text.finish() == expected


def test_what_a_full_disk_has_left_of_an_entry_is_passed_over():
    assert LogText().feed(b"0| a\n1\n\n1| b\n0| c", GANG) == "[0] a\n[1] b\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\x1b[1;31mred\x1b[0m\t\r\n", "\x1b[1;31mred\x1b[0m\t\r\n"),
        ("a\x1b[2J\x1b[?25l\x1b[3Ab", "ab"),
        ("a\x1b]0;title\x07b", "ab"),
        ("a\x00\x07\x08\x1b\x9bb", "ab"),
        ("\x1b\x00[0m \xa0\u0100\udc9b\x7f", "[0m \xa0\u0100\udc9b"),
    ],
)
def test_colours_stay_and_other_codes_go(text, expected):
    assert harmless(text) == expected
