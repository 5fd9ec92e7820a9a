import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job import fields, ranking
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._job.fingerprint import fingerprint
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile.overrides import with_settings

JOB = {"name": "job", "run": "true"}


def sweep(*points, state="succeeded", best_by=None):
    listed = [
        {"params": {"N": str(index)}, "state": ending, "metrics": metrics, "metrics_message": ""}
        for index, (ending, metrics) in enumerate(points)
    ]
    counts = {"succeeded": len(listed)}
    return {
        "name": "job",
        "state": state,
        "points": listed,
        "counts": counts,
        "metrics_message": "",
        "best_by": best_by,
    }


def test_points_that_have_not_succeeded_come_after_those_that_have_and_never_win():
    states = ["failed", "succeeded", "running", "succeeded", "succeeded", "succeeded"]
    points = sweep(*((state, {"x": x}) for state, x in zip(states, [-9, 2, 9, None, 0, -1], strict=True)))["points"]
    assert ranking.ordered(points, "x") == [5, 4, 1, 0, 2, 3]
    assert ranking.ordered(points, "-x") == [1, 4, 5, 2, 0, 3]
    assert ranking.best_of([points[0], points[2], points[3]], "x") is None


@pytest.mark.parametrize(
    ("names", "best_by", "words"),
    [
        (["epoch", "loss"], None, "lowest loss 1 at N=0"),
        (["loss", "val/acc"], None, "highest val/acc 2 at N=1"),
        (["step", "score"], None, "lowest score 1 at N=0; highest score 2 at N=1"),
        (["acc_loss"], None, "lowest acc_loss 1 at N=0; highest acc_loss 2 at N=1"),
        (["loss", "score"], "-score", "best score 2 at N=1"),
        (["loss"], "lose", 'metrics.best names "lose", which no point has'),
        ([], None, ""),
    ],
)
def test_a_point_is_called_best_only_if_the_job_says_what_that_means(names, best_by, words):
    values = [("succeeded", 1), ("succeeded", 2), ("failed", 0), ("running", 3)]
    record = sweep(*((state, dict.fromkeys(names, value)) for state, value in values), best_by=best_by)
    assert ranking.standing(record) == words


def test_the_best_of_some_points_is_not_given_as_that_of_all():
    record = sweep(("succeeded", {"x": 1}), ("succeeded", {"x": 2}), best_by="x")
    assert ranking.standing({**record, "state": "running"}) == "so far, best x 1 at N=0"
    assert ranking.standing({**record, "points": record["points"][1:]}) == "of the chosen points, best x 2 at N=1"
    assert ranking.standing(record, "-x") == "highest x 2 at N=1"


def test_a_metric_that_no_point_has_is_an_error_that_leads_on():
    with pytest.raises(InvalidJob, match=r'sort: no point has the metric "los"\. Did you mean "loss"'):
        ranking.check_order("sort", sweep(("succeeded", {"loss": 1})), "-los")
    with pytest.raises(InvalidJob, match=r"metrics: metrics\.json"):
        ranking.check_order("sort", {"name": "job", "points": [{}]}, "loss")


@pytest.mark.parametrize("given", ["metrics.json", "out/m.jsonl", "$JOB_DIR/m.json", {"file": "m", "best": "-a"}])
def test_the_field_is_not_in_the_fingerprint(given):
    spec = fields.parse({**JOB, "metrics": given})
    assert (spec["metrics"], fingerprint(spec, None)) == (given, fingerprint(fields.parse(JOB), None))


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"metrics": "../m.json"}, "inside the starting folder"),
        ({"metrics": "/tmp/m.json"}, "inside the starting folder"),
        ({"metrics": "out/"}, "inside the starting folder"),
        ({"metrics": "m-$LR.json"}, "wildcard or a variable"),
        ({"metrics": ["loss"]}, "not a list"),
        ({"metrics": {"best": "loss"}}, "metrics.file: is required"),
        ({"metrics": {"file": "m", "best": "-"}}, "-accuracy for the highest"),
        ({"metrics": "m", "benchmark": {"runs": 1}}, "does not go with benchmark"),
    ],
)
def test_a_bad_field_is_refused(changes, said):
    with pytest.raises(InvalidJob, match=said):
        fields.parse({**JOB, **changes})


def test_setting_the_best_keeps_the_file():
    assert with_settings({"metrics": "m"}, ["metrics.best=-a"])[0] == {"metrics": {"file": "m", "best": "-a"}}
