import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.points import chosen

POINTS = [{"LR": "1e-4", "TAG": "a,b=c"}, {"LR": "1e-4", "TAG": "x"}, {"LR": "0.1", "TAG": "x"}]
RECORD = {"name": "sweep", "counts": {}, "points": [{"params": params} for params in POINTS]}


@pytest.mark.parametrize(
    ("wanted", "places"),
    [
        (None, [0, 1, 2]),
        ("LR=1e-4", [0, 1]),
        ("TAG=x, LR=0.1", [2]),
        ("TAG=a,b=c,LR=1e-4", [0]),
        ({"TAG": "x"}, [1, 2]),
    ],
)
def test_points_are_chosen_by_their_values(wanted, places):
    assert chosen(RECORD, wanted) == places


@pytest.mark.parametrize(
    ("wanted", "words"),
    [
        ("3", "as in LR=VALUE"),
        ("TAGS=x", "The parameters are LR, TAG"),
        ("LR=0.10", 'never "0.10"'),
        ("LR=0.1,TAG=a,b=c", "none has"),
    ],
)
def test_slips_are_named(wanted, words):
    with pytest.raises(InvalidJob, match=words):
        chosen(RECORD, wanted)
