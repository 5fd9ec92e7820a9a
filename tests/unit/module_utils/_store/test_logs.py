import itertools

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._store import logs


@pytest.mark.parametrize(
    "output", [b"", b"\n\n", b"a\nb", b"a\r\nb\r", b"1| looks like an entry\n2+ too", b" + | \n", bytes(range(256))]
)
def test_each_source_gets_its_bytes_back(output):
    for cut in range(len(output) + 1):
        log = logs.encode("0", output[:cut]) + logs.encode("setup1", b"other") + logs.encode("0", output[cut:])
        assert b"".join(data for source, data in logs.decode(log) if source == "0") == output


def test_the_format_on_disk():
    assert logs.encode("3", b"one\n\ntw") == b"3| one\n3| \n3+ tw\n"


@pytest.mark.parametrize(
    ("offset", "limit", "expected"), [(0, 99, b"0| a\n0| b\n"), (0, 7, b"0| a\n"), (5, 99, b"0| b\n"), (10, 99, b"")]
)
def test_only_whole_entries_are_read(tmp_path, offset, limit, expected):
    (tmp_path / "log").write_bytes(b"0| a\n0| b\n0| half writt")
    assert logs.read(tmp_path / "log", offset, limit) == expected


def test_a_log_that_has_not_begun_is_empty(tmp_path):
    assert logs.read(tmp_path / "log", 0, 99) == b""


@pytest.mark.parametrize(
    ("secrets", "output", "expected"),
    [
        (["hunter2"], "a hunter2 hunter hunter2hunter2 hun", "a # hunter ## hun"),
        (["abab"], "ababa aabab", "#a a#"),
        (["key", "key-long"], "key-long key-lo key", "# #-lo #"),
        (["line1\nline2\n"], "<line1\nline2\n> <line1\nline2>", "<#\n> <#>"),
        ([" padded\n"], "(padded)", "(#)"),
        (["p.s*(é"], "p.s*(é pass(é", "# pass(é"),
        (["", " "], "a b", "a b"),
    ],
)
def test_secrets_are_masked_wherever_the_stream_is_cut(secrets, output, expected):
    data = output.encode()
    for first, second in itertools.combinations_with_replacement(range(len(data) + 1), 2):
        masker = logs.Masker(secrets)
        shown = [masker.feed(data[:first]), masker.feed(data[first:second]), masker.feed(data[second:], last=True)]
        assert b"".join(shown).decode() == expected.replace("#", "********")


def test_only_what_may_begin_a_secret_is_held_back():
    assert logs.Masker(["hunter2"]).feed(b"password: hun") == b"password: "
