import os

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._store import files


def test_the_first_to_publish_wins(tmp_path):
    path = tmp_path / "claim.json"
    assert [files.publish(path, {"by": name}) for name in "ab"] == [True, False]
    assert files.read(path, dict) == {"by": "a"}
    assert list(tmp_path.iterdir()) == [path]


def test_a_link_whose_reply_was_lost_still_wins(tmp_path, monkeypatch):
    link = os.link
    monkeypatch.setattr(os, "link", lambda *paths: [link(*paths) for _ in range(2)])  # As NFS sends it again.
    assert files.publish(tmp_path / "claim.json", {})


@pytest.mark.parametrize("content", [b"", b"\0\0\0", b"\xff", b"[]", b"7", b"{}", b'{"format": "x"}', b'{"format": 2}'])
def test_a_damaged_or_newer_file_is_not_taken_for_a_missing_one(tmp_path, content):
    (tmp_path / "outcome.json").write_bytes(content)
    with pytest.raises(files.UnreadableRecord, match=r"outcome\.json"):
        files.read(tmp_path / "outcome.json", dict)
