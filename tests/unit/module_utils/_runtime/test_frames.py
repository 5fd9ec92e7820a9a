import pytest
from ansible_collections.jobyard.core.plugins.module_utils._runtime import frames
from hypothesis import given
from hypothesis import strategies as st

VALUES = st.recursive(
    st.none() | st.integers() | st.text() | st.binary(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("abc"), inner),
    max_leaves=10,
)


def received(pieces):
    splitter, assembly = frames.Splitter(), frames.Assembly()
    *parts, end = [frames.unpack(packed) for piece in pieces for packed in splitter.feed(piece)]
    assert end.kind == frames.END
    for frame in parts:
        assembly.add(frame)
    return assembly.message({})


@given(VALUES, st.integers(1, 50), st.text())
def test_a_message_survives_any_cutting_and_text_between_its_frames(value, size, noise):
    stream = b"".join(noise.encode() + frame.packed() for frame in frames.of_message(7, {"value": value}))
    assert received(stream[start : start + size] for start in range(0, len(stream), size)) == {"value": value}


def test_a_large_value_goes_in_pieces():
    message = {"log": bytes(range(256)) * 4096}
    sent = list(frames.of_message(1, message))
    assert max(len(frame.payload) for frame in sent) == frames.PIECE_SIZE
    assert received(frame.packed() for frame in sent) == message


def test_text_within_a_frame_is_noticed():
    stream = b"".join(frame.packed() for frame in frames.of_message(1, {"log": b"a" * 100}))
    with pytest.raises(frames.Garbled):
        received([stream[:50], b"You have new mail.\n", stream[50:]])
