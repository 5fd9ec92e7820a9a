import csv
import io
import json
import re

import pytest
from jobyard._report import FORMATS, metric_charts, written

USAGE = dict.fromkeys(("wall_s", "cpu_s", "peak_memory_bytes", "memory_method", "peak_gpu_memory_bytes"))


def point(params, metrics, state="succeeded", **more):
    ending = {"state": state, "reason": None, "exit_code": 0, "message": "", "usage": USAGE, "samples": []}
    return {"params": params, **ending, "metrics": metrics, "metrics_message": "", **more}


def sweep(*points):
    run = {"name": "job", "target": "here", "backend": "host", "run_number": 1, "state": "succeeded", "reason": None}
    known = {"started_at": None, "machines": [], "message": "", "hosts": [], "requested_memory_bytes": None}
    return {**run, **known, "points": list(points), "counts": {"succeeded": len(points)}, "metrics_message": ""}


def dots(page):
    """By chart: each dot's class and place."""
    found = [re.findall(r'"dot (\w*)" cx="(.*?)%" cy="(.*?)%"', figure) for figure in page.split("<figure>")[1:]]
    return [[(kind, float(x), float(y)) for kind, x, y in chart] for chart in found if chart]


def test_each_format_has_a_column_for_each_metric():
    record = sweep(
        point({"N": "1"}, {"epoch": 3, "acc": 0.5, "loss": -0.123456789}),
        point({"N": "2"}, {"loss": None, "state": 7}, metrics_message="loss is NaN"),
    )
    table = [line.split()[:5] for line in written(record, "table", "loss").splitlines()[2:5]]
    assert table == [
        ["N", "loss", "acc", "state", "epoch"],
        ["1", "-0.1235", "0.5", "-", "3"],
        ["2", "-", "-", "7", "-"],
    ]
    first, second = csv.DictReader(io.StringIO(written(record, "csv")))
    assert (first["metrics.loss"], second["metrics.loss"], second["metrics.state"]) == ("-0.123456789", "", "7")
    assert (second["state"], second["metrics_message"]) == ("succeeded", "loss is NaN")
    assert json.loads(written(record, "json"))["points"][1]["metrics"] == {"loss": None, "state": 7}
    for format in ("markdown", "html"):
        assert re.search(r"acc\b.*-0\.1235", written(record, format), re.DOTALL)
        assert "Metrics of N=2: loss is NaN." in written(record, format)


def test_a_table_keeps_close_numbers_apart():
    table = written(sweep(point({"N": "1"}, {"x": 0.97771}), point({"N": "2"}, {"x": 0.97774})), "table")
    assert re.findall(r"^\d +(\S+)", table, re.MULTILINE) == ["0.97771", "0.97774"]


def test_the_page_draws_each_metric_against_each_parameter_that_varies():
    record = sweep(
        point({"LR": "1e-2", "ACT": "relu", "SEED": "1"}, {"loss": 1, "acc": 9, "epoch": 1}),
        point({"LR": "1e-3", "ACT": "tanh", "SEED": "1"}, {"loss": 2, "acc": 8, "epoch": 2}),
        point({"LR": "1e-3", "ACT": "relu", "SEED": "1"}, {"loss": 0}, "failed"),
    )
    page = written(record, "html", "loss")
    assert re.findall("<figcaption>(.*?)<", page) == ["LR", "ACT", "LR", "ACT"]
    assert dots(page)[:2] == [
        [("", 25, 0), ("hollow", 25, 100), ("best", 75, 50)],
        [("", 75, 0), ("hollow", 25, 100), ("best", 25, 50)],
    ]
    assert "Curves" not in page


def test_the_page_draws_the_curves():
    curves = {"across": "step", "lines": {"loss": [[0, 4], [10, 2]]}}
    page = written(sweep(point({"N": "1"}, {"loss": 2}, curves=curves), point({"N": "2"}, {"loss": 3})), "html")
    assert re.findall(r'class="curve c\d" points="(.*?) "', page) == ["0.0,0.0 100.0,100.0 100.0,100.0"]
    assert "These are 1 of the 2 points" in page


def test_names_stay_text():
    name = "<script>|=x"
    curves = {"across": "line", "lines": {name: [[1, 1]]}}
    record = sweep(point({"N": name}, {name: 1}, curves=curves), point({"N": "b"}, {name: 2}, metrics_message=name))
    assert "<script" not in written(record, "html", name)
    assert not re.search(r"(?<!\\)<script", written(record, "markdown", name))


@pytest.mark.parametrize(
    "values", [[0], [5, 5], [-1, 1], [1e-320, 9e307], [-9e307, 9e307], [1, 1 + 1e-15], [1e-9, 1], [0, 5e-324], [1, 21]]
)
def test_any_values_lie_within_their_axis(values):
    scale = metric_charts.scale_of(values)
    assert all(0 <= at <= 100 for at in [*map(scale.at, values), *(at for at, _ in scale.ticks)])
    assert 1 <= len({text for _, text in scale.ticks}) == len(scale.ticks) <= 7
    record = sweep(*(point({"N": str(index)}, {"x": value}) for index, value in enumerate(values)))
    assert all(written(record, format, "x") for format in FORMATS)


def test_a_large_sweeps_page_is_bounded_and_keeps_the_best_point():
    metrics = [dict.fromkeys("abcdef", index) for index in range(10_000)]
    page = written(sweep(*(point({"N": str(each["a"])}, each) for each in metrics)), "html", "-a")
    assert sum(map(len, dots(page))) <= 40_000 and dots(page)[0][-1][0] == "best"
