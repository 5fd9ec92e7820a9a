import itertools

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.fields import parse
from ansible_collections.jobyard.core.plugins.module_utils._job.kinds import FieldError
from ansible_collections.jobyard.core.plugins.module_utils._job.matrix import Matrix, folder_names, key_of

JOB = {"name": "sweep", "run": "true"}


def digits(names):
    return {f"D{name}": list("0123456789") for name in range(names)}


def test_a_grid_has_each_combination_with_the_last_name_fastest():
    grid = {"A": ["1", "2"], "B": ["x"], "C": ["p", "q", "r"]}
    matrix = Matrix(grid)
    expected = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    assert [matrix.params(index) for index in range(len(matrix))] == expected
    assert (matrix.index_of({"C": "p", "B": "x", "A": "2"}), matrix.index_of({"A": "2"})) == (3, None)


def test_the_limit_itself_is_accepted():
    assert len(Matrix(parse(JOB | {"matrix": digits(5)})["matrix"])) == 100_000


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"matrix": digits(6)}, "100,000 points, and this has 1,000,000"),
        ({"matrix": digits(50)}, "has far more"),
        ({"matrix": {}}, "expected lists of values"),
        ({"matrix": "LR"}, "expected lists of values"),
        ({"matrix": {"A": []}}, "has no values"),
        ({"matrix": {"A": [1, "1"]}}, "the value 1 is there twice"),
        ({"matrix": [{"A": 1, "B": 2}, {"B": 2, "A": 1}]}, "is there twice"),
        ({"matrix": [{"A": 1}, {}]}, "is empty"),
        ({"matrix": {"RANK": [1]}}, "RANK"),
        ({"matrix": {"A": [1]}, "secrets": ["A"]}, "also in secrets"),
        ({"parallel": 2}, "needs matrix"),
    ],
)
def test_refusals(fields, words):
    with pytest.raises(FieldError, match=words):
        parse(JOB | fields)


def test_a_points_key_never_changes():
    # It names the point's JOB_DIR.
    assert key_of({"SEED": "1", "LR": "1e-4"}) == key_of({"LR": "1e-4", "SEED": "1"}) == "7809d5f66b178b44"


def test_folders_are_readable_distinct_and_never_paths():
    values = ["1e-4", "../x", ".._x", "Adam", "adam", "y" * 300, "y" * 301]
    names = folder_names([{"V": value} for value in values])
    assert [name.partition("~")[0][:8] for name in names[:5]] == ["V=1e-4", "V=.._x", "V=.._x", "V=Adam", "V=adam"]
    assert len({name.lower() for name in names}) == len(values)
    assert max(map(len, names)) < 255
