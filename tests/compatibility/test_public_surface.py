import json
from pathlib import Path

from support.surface import is_documented, missing_from, surface


def test_all_that_was_released_is_still_there():
    pinned = json.loads(Path(__file__).with_name("surface.json").read_text())
    assert missing_from(surface(), pinned) == []


def test_only_an_addition_passes():
    pinned = {"a": [{"b": None}], "c": 1}
    assert missing_from({"a": [{"b": None, "new": 1}], "c": 1, "new": 2}, pinned) == []
    assert missing_from({"a": [{}], "c": 2}, pinned) == ["/a/0/b: was None, is 'nothing'", "/c: was 1, is 2"]


def test_only_what_the_manual_names_is_pinned():
    assert is_documented("runner.Job.wait(timeout)") and is_documented("jobyard run --again")
    assert not is_documented("runner.Job.wait(self)") and not is_documented("jobyard run --purge-all")
