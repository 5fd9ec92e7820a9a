"""What a job has used, as the supervisor measures it."""

import csv
import sys

import pytest
from support.cluster import ROOT
from support.usage import BURN, MIB, holding

pytest_plugins = ["support.target"]
NOTHING = dict.fromkeys(("wall_s", "cpu_s", "peak_memory_bytes", "memory_method", "peak_gpu_memory_bytes"))


def test_the_peaks_of_five_workloads_that_fool_simpler_methods(target):
    truth = {"overlap": 600, "spike": 200, "share": 200, "daemon": 200, "disk": 10}
    target.pool = 1
    run = f"exec {sys.executable} -IS {ROOT}/benchmarks/workloads.py $WORKLOAD"
    points = target.run(run=run, matrix={"WORKLOAD": list(truth)})["points"]
    peaks = {point["params"]["WORKLOAD"]: point["usage"]["peak_memory_bytes"] / MIB for point in points}
    assert peaks == pytest.approx(truth, rel=0.15, abs=20)
    assert points[0]["usage"]["memory_method"] == "pss"
    assert all(set(point["usage"]) == set(NOTHING) for point in points)


def test_each_attempt_and_node_has_its_own_figures_without_setup(target):
    run = f"{holding('$((50 * JOB_ATTEMPT + 100 * NODE_RANK))')}; {BURN}; echo >> $MARKS/$JOB_ATTEMPT"
    run += "; until [ $(wc -l < $MARKS/$JOB_ATTEMPT) = 2 ]; do sleep 0.1; done; [ $JOB_ATTEMPT = 2 ]"
    record = target.run(run=run, setup=holding(400, seconds=0), nodes=2, retry={"error": 1})
    first, last = (attempt["usage"] for attempt in record["attempts"])
    assert record["usage"] == last
    peaks = [node["peak_memory_bytes"] / MIB for usage in (first, last) for node in usage["nodes"]]
    assert peaks == pytest.approx([60, 160, 110, 210], abs=20)
    assert [node["host"] for node in last["nodes"]] == record["machines"][0]["hosts"] == ["n1", "n2"]
    assert last["peak_memory_bytes"] == sum(peaks[2:]) * MIB
    assert last["wall_s"] == max(node["wall_s"] for node in last["nodes"]) >= 0.8
    assert last["cpu_s"] >= 0.6
    assert last["peak_gpu_memory_bytes"] is None


@pytest.mark.parametrize("fields", [{"run": "true", "setup": "false"}, {"run": ["/no/such/program"]}])
def test_what_never_ran_has_no_figures(target, fields):
    usage = target.run(**fields)["usage"]
    assert {key: usage[key] for key in NOTHING} == NOTHING


def test_gpu_memory_is_that_of_the_jobs_own_processes(target):
    """nvidia-smi is a stand-in. The job ends once it has been asked twice, and so has answered once."""
    smi = target.folder / "nvidia-smi"
    lines = r'printf "$own, 300\n$own, 200\n1, 9000\n$own, [N/A]\n"'
    smi.write_text(f'#!/bin/bash\nown=$(cat "$MARKS/pid"); {lines}; echo "$*" >> "$MARKS/asked"\n')
    smi.chmod(0o755)
    wait = 'touch "$MARKS/asked"; until [ $(wc -l < "$MARKS/asked") -ge 2 ]; do sleep 0.1; done'
    record = target.run(run=f'sleep 300 & echo $! > "$MARKS/pid"; {wait}', setup=f"PATH={target.folder}:$PATH")
    assert record["usage"]["peak_gpu_memory_bytes"] == 500 * MIB
    assert target.marked("asked")[0] == "--query-compute-apps=pid,used_memory --format=csv,noheader,nounits"


@pytest.mark.slow
def test_a_user_reads_the_report_of_a_sweep_and_of_a_plain_job(local_user):
    file = local_user.job(run='[ "$A" != x ]', matrix={"A": ["=1+1", "x"]})
    local_user.jobyard("run", file, exits=1)
    rows = list(csv.DictReader(local_user.jobyard("report", file, "--format", "csv").stdout.splitlines()))
    assert [(row["A"], row["state"]) for row in rows] == [("'=1+1", "succeeded"), ("x", "failed")]
    assert all(float(row["wall_s"]) > 0 and int(row["peak_memory_bytes"]) > MIB for row in rows)
    assert [point["params"] for point in local_user.json("report", file, "--point", "A=x")["points"]] == [{"A": "x"}]
    assert "neither -o" in local_user.json("report", file, "--format", "csv", exits=2)["error"]

    local_user.jobyard("run", local_user.job(run=holding(50), resources={"memory": "8G"}))
    assert "requests 8.0 GiB, far above the" in local_user.jobyard("report", file).stdout
    local_user.jobyard("report", file, "-o", "page.html")
    assert (local_user.folder / "page.html").read_text().count("<polyline") == 1


def test_what_setup_has_spent_is_not_the_programs(target):
    spend = "import os, time; len(b'x' * (300 << 20)); open(os.environ['MARKS'] + '/spent', 'w'); time.sleep(300)"
    setup = f'python3 -c "{spend}" & until [ -e "$MARKS/spent" ]; do sleep 0.1; done'
    assert target.run(setup=setup, run="true")["usage"]["peak_memory_bytes"] < 100 << 20
