import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.units import mebibytes, seconds


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("20s", 20),
        ("90m", 5400),
        ("1h30m", 5400),
        (" 1H 30M ", 5400),
        ("1.5h", 5400),
        ("1d2h3m4s", 93784),
        ("4:00:00", 14400),
        ("100:00:09", 360009),
        ("2-00:00:00", 172800),
    ],
)
def test_durations(text, expected):
    assert seconds(text) == expected


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("240", "has no unit"),
        ("1.5", "has no unit"),
        ("1:30", "could be hours or minutes"),
        ("0s", "less than a second"),
        ("0:00:00", "less than a second"),
        *[(text, "not a duration") for text in ("1h30", "30m1h", "-5m", "1,5h", "500ms", "1:60:00", "2-12", "h")],
        pytest.param("9" * 400 + "s", "not a duration", id="beyond a float"),
    ],
)
def test_refused_durations(text, problem):
    with pytest.raises(ValueError, match=problem):
        seconds(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("512M", 512), ("400G", 409600), ("1.5T", 1572864), ("16 GiB", 16384), ("16gb", 16384), ("2Gi", 2048), ("1K", 1)],
)
def test_sizes_are_binary_and_round_up(text, expected):
    assert mebibytes(text) == expected


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("4096", "has no unit"),
        *[(text, "not a size") for text in ("0G", "-1G", "G", "1,5G", "16X", "1G512M")],
        pytest.param("9" * 400 + "G", "not a size", id="beyond a float"),
    ],
)
def test_refused_sizes(text, problem):
    with pytest.raises(ValueError, match=problem):
        mebibytes(text)
