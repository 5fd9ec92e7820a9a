import itertools
import json
import os

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._store import metrics_file

MIB = 1 << 20


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.json"


def read(path, content=None, before=None):
    if content is not None:
        path.write_bytes(content)
    reading, curves = metrics_file.read(path, "m.json", before)
    json.dumps([reading, curves], allow_nan=False, ensure_ascii=False).encode()
    return reading["values"], reading["message"], curves


def lines(*objects):
    return "".join(json.dumps(each) + "\n" for each in objects).encode()


@pytest.mark.parametrize(
    ("content", "values", "said"),
    [
        (b'{"a": 1, "b": 0.5}', {"a": 1, "b": 0.5}, ""),
        (b'\xef\xbb\xbf{\r\n "a": 1\r\n}\r\n', {"a": 1}, ""),
        (b'\xef\xbb\xbf{"a": 1, "b": 1}\r\n{"a": 2}\r\n\r\n', {"a": 2}, ""),
        (b'{"val": {"loss": 1, "top": {"5": 2}}, "n": null}', {"val.loss": 1, "val.top.5": 2, "n": None}, ""),
        (b'{"a": 1}\n{"a": 2}\n{"a": 3', {"a": 2}, "the last line is half written"),
        (
            b'{"a": NaN, "b": -Infinity, "c": 1e999, "d": 1}',
            {"a": None, "b": None, "c": None, "d": 1},
            "a, b, c are NaN",
        ),
        (b'{"a": 1' + b"0" * 400 + b"}", {"a": None}, "a is NaN or infinite"),
        (b'{"a": "0.9", "b": true, "c": [1], "d": 1}', {"d": 1}, "a, b, c are left out"),
        (b'{"a\\u001b\\ud800": 1, "\xff": 2}', {"a  ": 1, "\ufffd": 2}, ""),
        (b"{}", {}, "there is no number"),
        (b" \n", {}, "is empty"),
        (b'{"a": 1', {}, "is half written"),
        (b'{"history": [\n{"a": 1}\n', {}, "is half written"),
        (b'[\n{"a": 1}\n]', {}, "neither a JSON object"),
        (b"0.97", {}, "neither a JSON object"),
        (b"a,b\n1,2\n", {}, "neither a JSON object"),
        (b"\x80\x04\x95\0\0", {}, "neither a JSON object"),
        pytest.param(b'{"a":' * 100_000 + b"1" + b"}" * 100_000, {}, "neither a JSON object", id="deep"),
        pytest.param(b'{"a": 1, "b": "' + b"x" * MIB + b'"}', {}, "is larger than 1 MiB", id="huge"),
    ],
)
def test_a_file_gives_its_numbers_and_says_what_is_missing(path, content, values, said):
    found, message, _ = read(path, content)
    assert found == values
    assert said in message and bool(said) == bool(message)


def test_the_number_of_metrics_is_bounded(path):
    values, message, _ = read(path, lines({f"m{index}": index for index in range(5000)}))
    assert (len(values), message) == (100, "in m.json, only the first 100 metrics are kept")


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: path.symlink_to("/dev/zero")])
def test_only_a_regular_file_is_read(path, make):
    assert read(path)[:2] == ({}, "m.json has not been written")
    make(path)
    assert read(path)[:2] == ({}, "m.json is not a regular file")
    assert metrics_file.version_of(path) is None


def test_a_file_of_any_size_gives_its_last_line(path):
    with path.open("wb") as file:
        file.write(lines({"a": 1}))
        file.seek(1 << 36)  # A hole, which would take minutes to read.
        file.write(b"\n" + lines({"a": 2}))
    assert read(path)[:2] == ({"a": 2}, "")


def test_what_the_file_held_before_the_job_does_not_count(path):
    old = lines({"a": 1}, {"a": 2})
    path.write_bytes(old)
    os.utime(path, (1, 1))
    before = metrics_file.version_of(path)
    path.chmod(0o600)
    values, message, _ = read(path, before=before)
    assert values == {} and "was there before the job started" in message
    assert read(path, old + b'{"a": ', before)[:2] == ({}, "m.json ends in no whole line that the job has written")
    assert read(path, old + lines({"a": 3}), before) == ({"a": 3}, "", {"across": "line", "lines": {"a": [(1, 3)]}})
    assert read(path, old, before)[0] == {"a": 2}  # Written anew, with the same result.


@pytest.mark.parametrize(
    ("objects", "across", "curves"),
    [
        ([{"epoch": 0, "step": 5, "a": 1}, {"epoch": 0, "step": 9, "b": 2}], "step", {"a": [(5, 1)], "b": [(9, 2)]}),
        ([{"epoch": 1, "step": 7, "a": 1}, {"epoch": 2, "step": 0, "a": 2}], "epoch", {"a": [(1, 1), (2, 2)]}),
        ([{"step": 7, "a": 1}, {"a": float("nan")}, {"a": 3}], "line", {"a": [(1, 1), (3, 3)]}),
    ],
)
def test_curves_run_along_what_counts_the_steps(path, objects, across, curves):
    assert read(path, lines(*objects))[2] == {"across": across, "lines": curves}


def test_a_long_files_curve_is_thinned_and_keeps_its_ends(path):
    values, _, curves = read(path, lines(*({"step": step, "loss": -step} for step in range(100_000))))
    corners = curves["lines"]["loss"]
    assert (values["step"], len(corners), corners[0], corners[-1]) == (99_999, 200, (0, 0), (99_999, -99_999))
    assert max(later[0] - earlier[0] for earlier, later in itertools.pairwise(corners)) < 2000
