import pytest
from ansible_collections.jobyard.core.plugins.module_utils._store import log_tail, logs
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.log_text import LogText
from hypothesis import given
from hypothesis import strategies as st

RECORD = {"nodes": 1, "procs": 2, "hosts": ["n1"]}


def beginning(log, lines, rank=None, most_bytes=1 << 20):
    def read(offset, size):
        data = log[offset : offset + size]
        return data[: data.rfind(b"\n") + 1]

    tail = {"lines": lines, "rank": rank, "most_bytes": most_bytes, "is_asked_for": True}
    return log_tail.beginning_of(tail, len(log), read)


def shown(entries, rank):
    text = LogText(rank)
    return (text.feed(entries, RECORD) + text.finish()).splitlines()


@given(
    st.lists(
        st.tuples(st.sampled_from(["0", "1", "setup0"]), st.sampled_from([b"a\n", b"b", b"0| c\nd", b"e" * 40_000]))
    ),
    st.integers(0, 6),
    st.sampled_from([None, 0, 1]),
)
def test_the_tail_is_the_end_of_what_the_whole_log_shows(outputs, lines, rank):
    log = b"".join(logs.encode(*each) for each in outputs)
    offset, is_short = beginning(log, lines, rank, most_bytes=1 << 30)
    whole = shown(log, rank)
    assert (shown(log[offset:], rank), is_short) == (whole[max(0, len(whole) - lines) :], False)


@pytest.mark.parametrize(("lines", "offset"), [(0, 10), (1, 5), (2, 0), (3, 0)])
def test_an_entry_that_is_still_on_its_way_is_left_for_later(lines, offset):
    assert beginning(b"0| a\n0| b\n0| unfini", lines) == (offset, False)


def test_a_search_that_is_given_up_has_the_lines_that_it_found():
    log = b"1| early\n" + b"0| other\n" * 200_000 + b"1| late\n0| other\n"
    offset, is_short = beginning(log, 2, rank=1)
    assert (log[offset:], is_short) == (b"1| late\n0| other\n", True)
