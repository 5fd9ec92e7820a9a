import csv
import html
import io
import json
import math
import random
import re

import pytest
from jobyard._report import FORMATS, charts, statistics, written
from markdown_it import MarkdownIt

MIB = 1 << 20
NO_USAGE = dict.fromkeys(("wall_s", "cpu_s", "peak_memory_bytes", "memory_method", "peak_gpu_memory_bytes"))


def point(params, wall_s=1.0, peak=100 * MIB, state="succeeded", samples=()):
    usage = NO_USAGE | {"wall_s": wall_s, "peak_memory_bytes": peak}
    ending = {"state": state, "reason": None, "exit_code": 0, "message": ""}
    return {"params": params, **ending, "usage": usage, "samples": list(samples)}


def record(*points, **fields):
    run = {"name": "job", "target": "here", "backend": "host", "run_number": 1, "state": "succeeded", "reason": None}
    known = {"started_at": None, "machines": [], "message": "", "hosts": ["n1"], "requested_memory_bytes": None}
    return {**run, **known, "memory_reason": None, "points": list(points), **fields}


def benchmark(**times):
    """A negative time is that of a run that failed."""

    def sample(time):
        return NO_USAGE | {"wall_s": abs(time), "state": "succeeded" if time > 0 else "failed"}

    points = [point({"P": name}, samples=map(sample, each)) for name, each in times.items()]
    return record(*points, benchmark={"runs": 3, "warmup": 0})


def report(of):
    return json.loads(written(of, "json"))


def test_statistics_leave_out_failed_runs():
    result = report(benchmark(a=[1, 2, -50, 6], b=[-1]))
    figures = {"runs": 3, "failed_runs": 1, "median_s": 2, "mean_s": 3, "min_s": 1, "max_s": 6, "total_s": 9}
    first, second = result["points"]
    assert first.items() >= figures.items()
    assert first["stddev_s"] == pytest.approx(math.sqrt(7))
    assert (second["runs"], second["mean_s"], second["total_s"], first["relative"]) == (0, None, None, None)
    assert result["notes"][0].startswith("P=a: 1 failed run left out")


def test_a_point_that_has_failed_is_not_ranked():
    points = report(benchmark(flaky=[0.1, 0.1, -0.1], a=[1, 1.01, 1.02], b=[2, 2.01, 2.02]))["points"]
    assert [point["verdict"] for point in points] == [None, "fastest", "slower"]


@pytest.mark.parametrize("format", ["table", "markdown", "html"])
def test_a_comparison_says_that_it_is_of_means(format):
    assert "Relative time is the mean over" in written(benchmark(a=[1, 2], b=[3, 4]), format)
    assert "Relative time" not in written(benchmark(a=[1, 2]), format)


@pytest.mark.parametrize(
    ("a", "b", "verdicts", "note"),
    [
        (
            [2.0, 2.02, 1.98],
            [1.0, 1.01, 0.99],
            ["slower", "fastest"],
            "P=b is 2.00 times as fast as P=a (99% interval: 1.93 to 2.08).",
        ),
        (
            [1.0, 1.2, 1.4],
            [1.1, 1.3, 1.5],
            ["no clear difference"] * 2,
            "There is no clear difference between P=a and P=b. These runs could hide a large one; take more.",
        ),
        ([1.0, 1.0], [1.0, 1.0], ["no clear difference"] * 2, "There is no clear difference between P=a and P=b."),
        ([1.0], [9.0], ["too few runs to tell"] * 2, "It takes two runs each to tell P=a from P=b."),
    ],
)
def test_comparisons(a, b, verdicts, note):
    result = report(benchmark(a=a, b=b))
    assert ([each["verdict"] for each in result["points"]], result["notes"]) == (verdicts, [note])


@pytest.mark.parametrize("runs", [3, 10, 50])
def test_the_interval_holds_the_true_ratio_99_times_in_100(runs):
    chance = random.Random(runs)
    pairs = [[[chance.gauss(mean, mean / 20) for _ in range(runs)] for mean in (3, 2)] for _ in range(1000)]
    held = sum(low <= 1.5 <= high for _, low, high in (statistics.ratio(*pair) for pair in pairs))
    assert 980 <= held < 1000


def test_an_outlier_is_pointed_out():
    assert report(benchmark(a=[3, 1, 1.01, 1.02, 0.99]))["notes"] == [
        "P=a: 1 run far from the median. Raise benchmark.warmup."
    ]
    assert report(benchmark(a=[1, 1, 1, 1, 1.01]))["notes"] == []


@pytest.mark.parametrize(
    ("request_mib", "peaks", "state", "advice"),
    [
        (8192, [100, 1000], "succeeded", "1280M"),
        (65536, [10000], "succeeded", "13G"),
        (2048, [100, 1000], "succeeded", None),
        (128, [10], "succeeded", None),
        (8192, [100], "failed", None),
        (8192, [100, None], "succeeded", None),
    ],
)
def test_a_request_far_above_the_peak(request_mib, peaks, state, advice):
    points = [point({"N": str(peak)}, peak=peak and peak * MIB) for peak in peaks]
    notes = report(record(*points, state=state, requested_memory_bytes=request_mib * MIB))["notes"]
    assert re.findall(r"(\w+) would leave", " ".join(notes)) == [advice] * bool(advice)


def test_a_request_is_compared_with_one_node_and_not_the_gang():
    gang = point({}, peak=4000 * MIB)
    gang["usage"]["nodes"] = [{"peak_memory_bytes": 1000 * MIB}] * 4
    assert "far above the 1000 MiB" in written(record(gang, requested_memory_bytes=4096 * MIB), "table")


def test_csv_keeps_formulas_text_and_the_unmeasured_empty():
    values = ["=1+1", "+1", "-1", "@A1", "\t=1", " =1", 'a,"b"\nc', "1e-4"]
    text = written(record(*(point({"state": value}, peak=None) for value in values)), "csv")
    rows = list(csv.DictReader(io.StringIO(text, newline="")))
    assert [row["params.state"] for row in rows] == [f"'{value}" for value in values[:6]] + values[6:]
    assert {(row["state"], row["wall_s"], row["peak_memory_bytes"]) for row in rows} == {("succeeded", "1.0", "")}


def test_text_stays_text_in_every_markup():
    hostile = benchmark(**{"<script>|*x*\x1b[2J\n\udcff": [1, 1.1], "a_b": [9, 9.1]})
    assert "\x1b" not in written(hostile, "table")
    rows = [line for line in written(hostile, "markdown").splitlines() if line.startswith("|")]
    assert rows[2].startswith(r"| \<script\>\|\*x\* \[2J ") and rows[3].startswith("| a_b ")
    assert len({len(re.findall(r"(?<!\\)\|", row)) for row in rows}) == 1
    page = written(hostile, "html")
    assert "&lt;script&gt;" in page
    assert not re.search(r"<script|<link|src=|href=|url\(", page)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("fields", [{}, {"benchmark": {"runs": 1, "warmup": 0}}])
def test_a_run_without_figures_has_a_report(format, fields):
    assert "pending" in written(record(point({}, None, None, "pending"), state="pending", **fields), format)


def test_the_charts_of_a_large_sweep_show_its_highest_points():
    chart = charts.times(report(record(*(point({"N": str(number)}, wall_s=number) for number in range(1, 96)))))
    assert ([row.name for row in chart.rows[:2]], chart.left_out) == (["N=95", "N=94"], 65)
    assert (chart.rows[0].length, chart.axis.ticks[-1]) == (95, (100, "100 s"))


def test_a_size_that_jobyard_chose_gets_no_advice():
    assert report(record(point({}), requested_memory_bytes=8192 * MIB, memory_reason="the default"))["notes"] == []


def timed(command, **env):
    return benchmark(a=[1]) | {"command": command, "env": env, "started_at": "2026-01-31T09:30:00Z"}


def test_a_report_says_what_was_timed_and_when():
    of = timed("cd data\nsort big\n", FILES="40", NOTE="a b")
    lines = "command: cd data\n         sort big\nenv:     FILES=40\n         NOTE='a b'"
    for format, block in {"table": "\n\n{}\n\n", "markdown": "```text\n{}\n```", "html": "<pre>{}</pre>"}.items():
        text = html.unescape(written(of, format))
        assert block.format(lines) in text and "Started on 2026-01-31 at 09:30:00 UTC." in text
    assert [report(of)[key] for key in ("command", "env", "started_at")] == [of["command"], of["env"], of["started_at"]]


def test_csv_has_the_run_after_the_points_columns_and_renames_no_parameter():
    of = timed("=sort\nbig", FILES="@40")
    of["points"][0]["params"] = {"command": "a", "env": "b", "started_at": "c"}
    (row,) = csv.DictReader(io.StringIO(written(of, "csv"), newline=""))
    assert list(row.items())[:3] == list(of["points"][0]["params"].items())
    assert list(row.items())[-4:] == [
        ("verdict", ""),
        ("run.started_at", "2026-01-31T09:30:00Z"),
        ("run.command", "'=sort\nbig"),
        ("env.FILES", "'@40"),
    ]


def test_a_command_and_its_env_stay_text():
    text = "a\n````\n</pre><script>\x1b[2J\r# b\udcff"
    of = timed(text, A=text)
    assert not re.search("[\x1b\r]", written(of, "table"))
    assert "<script>" not in written(of, "html")
    tokens = MarkdownIt().parse(written(of, "markdown"))
    assert [token.content.count("<script>") for token in tokens if "<script>" in token.content] == [2]
    assert [token.type for token in tokens if "<script>" in token.content] == ["fence"]


@pytest.mark.parametrize(
    ("times", "mean", "spread"),
    [
        ([0.1, 1.86], "0.98 s ± 1.24 s", "0.10 s to 1.86 s"),
        ([2, 2.004], "2.002 s ± 0.003 s", "2.00 s to 2.00 s"),
        ([0.01, 0.012], "11.0 ms ± 1.4 ms", "10.0 ms to 12.0 ms"),
        ([114, 138], "2.1 min ± 0.3 min", "1.9 min to 2.3 min"),
        ([1, 1], "1.00 s ± 0.00 s", "1.00 s to 1.00 s"),
        ([0.5], "500 ms", "500 ms to 500 ms"),
        ([-1], "-", "-"),
    ],
)
def test_a_figure_has_one_unit(times, mean, spread):
    cells = re.split(" {2,}", written(benchmark(a=times), "table").split("\n\n")[1].splitlines()[1])
    assert cells[3:5] == [mean, spread]


def test_a_chart_has_one_unit():
    of = report(record(point({"N": "1"}, 0.98, 20 * MIB), point({"N": "2"}, 3, 4096 * MIB)))
    assert [row.text for row in charts.times(of).rows] == ["0.98 s", "3.00 s"]
    assert [row.text for row in charts.peaks(of).rows] == ["0.02 GiB", "4.00 GiB"]
