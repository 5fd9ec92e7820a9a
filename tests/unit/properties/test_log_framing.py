import itertools
import re

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._programs.shell import command_line
from ansible_collections.jobyard.core.plugins.module_utils._store import logs
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.log_text import LogText
from hypothesis import given
from hypothesis import strategies as st
from support.texts import soup, texts

OUTPUT = st.binary(max_size=8) | soup("0| ", "1+ ", "\n").map(str.encode)
WRITES = st.lists(st.tuples(st.sampled_from(["0", "1", "setup0"]), OUTPUT), max_size=6)
CUTS = st.lists(st.integers(0, 40), max_size=5)


def pieces(data, cuts):
    return [data[start:end] for start, end in itertools.pairwise([0, *sorted(cuts), None])]


def by_source(writes):
    writes = list(writes)
    return {source: b"".join(data for each, data in writes if each == source) for source in ("0", "1", "setup0")}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("logs") / "log"


@given(WRITES, CUTS)
def test_each_sources_bytes_come_back_exactly_while_the_log_grows(log, writes, cuts):
    whole, read, offset = b"".join(logs.encode(*write) for write in writes), [], 0
    for end in (*sorted(cuts), None):
        log.write_bytes(whole[:end])
        entries = logs.read(log, offset, 1 << 20)
        read += logs.decode(entries)
        offset += len(entries)
    assert by_source(read) == by_source(writes)


@given(st.lists(st.text("ab", min_size=1, max_size=4), min_size=1, max_size=3), st.text("abc\n", max_size=20), CUTS)
def test_masking_hides_every_secret_however_the_stream_is_cut(secrets, text, cuts):
    masker = logs.Masker(secrets)
    shown = b"".join(map(masker.feed, pieces(text.encode(), cuts))) + masker.feed(b"", last=True)
    assert shown == logs.Masker(secrets).feed(text.encode(), last=True)
    assert not any(secret.encode() in shown for secret in secrets)
    assert re.sub(rb"[ab*]", b"", shown).decode() == re.sub("[ab]", "", text)


@given(soup("\x1b", "\x1b[", "\x1b]", "0;", "31", "m", "2J", "\x07", "\x9b", "x"))
def test_no_terminal_code_but_a_colour_gets_through(text):
    assert not re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]", re.sub(r"\x1b\[[0-9;]*m", "", logs.harmless(text)))


@given(texts(without="".join(map(chr, [*range(1, 10), *range(11, 32), *range(127, 160)]))), CUTS)
def test_a_ranks_text_is_shown_whole_wherever_its_bytes_were_cut(text, cuts):
    shown, record = LogText(), {"nodes": 1, "procs": 1}
    assert "".join(shown.feed(logs.encode("0", piece), record) for piece in pieces(text.encode(), cuts)) == text


PIECES = [b"a", b"\n", b"\n", b"\r", b"\r\n", b"1| ", b"0+ ", b"\xc3", b"\xa9", b"\xff", b"\\1"]
SHOWN_WRITES = st.lists(
    st.tuples(st.sampled_from(["0", "1", "10", "setup1", "script"]), st.lists(st.sampled_from(PIECES)).map(b"".join))
)


@given(SHOWN_WRITES, st.sampled_from([None, 0, 1]), st.sampled_from(["", "lr=1"]), st.sampled_from([1, 2]))
def test_a_block_of_lines_is_shown_as_its_lines_are_one_by_one(writes, rank, point, nodes):
    record = {"nodes": nodes, "procs": 1, "hosts": ["n1", "n2"][:nodes]}
    entries = b"".join(logs.encode(*write) for write in writes)
    at_once, by_line = LogText(rank), LogText(rank)
    by_line.feed(b"", record, point)
    expected = "".join(by_line._entry(source, output, record) for source, output in logs.decode(entries))
    assert at_once.feed(entries, record, point) + at_once.finish() == expected + by_line.finish()


@given(st.dictionaries(st.sampled_from([b"A", b"B", b"f%%"]), texts().map(str.encode)))
def test_the_variables_that_setup_reports_come_back_exactly(variables):
    report = b"".join(b"%s=%s\0" % pair for pair in variables.items())
    state = b"__jobyard_folder=/\0__jobyard_umask=0022\0__jobyard_limits=Limit Soft Hard\0"
    assert command_line.reported(report + state)[0] == variables
