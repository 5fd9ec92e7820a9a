import json
import os
import re
import shutil
import subprocess

import pytest
from support.cluster import ROOT, built, needs_isolation
from support.packages import without_packages
from support.user import BIN

LOAD_MODEL = "import sys, torch; print([tuple(each.shape) for each in torch.load(sys.argv[1]).values()])"


@pytest.fixture
def trainer(user, ssh):
    """A user with the examples, whose inventory has two `trainers` and gives every host the frameworks."""
    needs_isolation()
    setup = f"export PATH={built('examples/installed').parent}/bin:$PATH"
    shutil.copytree(ROOT / "examples", user.folder, dirs_exist_ok=True)
    ssh.groups(user.inventories[1], trainers=["node01", "node02"])
    site = user.home / "site.yml"
    site.write_text(json.dumps({"all": {"vars": {"jobyard_setup": setup}}}))
    user.inventories.append(site)
    return user


@pytest.mark.timeout(900)
@pytest.mark.slow
def test_digits_gets_pytorch_from_its_packages(trainer):
    """No index is in reach, so PyTorch comes from uv's cache, which only `make test-all` fills."""
    built("digits/installed")
    cache = subprocess.check_output([built("uv/bin/uv"), "cache", "dir"], text=True).strip()
    offline = {"UV_OFFLINE": "1", "UV_CACHE_DIR": cache}
    trainer.inventories[-1].write_text(json.dumps({"all": {"vars": {"jobyard_env": offline}}}))
    record = trainer.record("run", "digits/job.yml")
    assert record["hosts"] == ["node01", "node02"] and "torch" in record["environment"]["packages"]["versions"]
    trainer.jobyard("fetch", "digits/job.yml", "-o", "results")
    assert json.loads((trainer.folder / "results/digits/metrics.json").read_text())["accuracy"] > 0.9


@pytest.mark.timeout(900)
@pytest.mark.parametrize(("target", "hosts"), [("trainers", ["node01", "node02"]), ("localhost", ["localhost"])])
@pytest.mark.slow
def test_digits_trains_and_its_model_is_fetched(trainer, target, hosts):
    file = without_packages(trainer.folder / "digits/job.yml")
    file.write_text(file.read_text().replace("target: trainers", f"target: {target}"))
    assert trainer.record("run", file)["hosts"] == hosts
    trainer.jobyard("fetch", file, "-o", "results")

    fetched = trainer.folder / "results/digits"
    metrics = json.loads((fetched / "metrics.json").read_text())
    assert metrics["accuracy"] > 0.9
    assert metrics["world_size"] == 2 * len(hosts)
    shapes = subprocess.check_output([built("examples/bin/python"), "-c", LOAD_MODEL, fetched / "model.pt"], text=True)
    assert shapes == "[(64, 64), (64,), (10, 64), (10,)]\n"


@pytest.mark.timeout(900)
@pytest.mark.slow
def test_paddle_ranks_learn_the_same_weights(trainer):
    log = trainer.jobyard("run", "paddle/job.yml").stdout
    weights = dict(re.findall(r"^\[(\d)\] weights: (.+)$", log, re.MULTILINE))
    assert sorted(weights) == ["0", "1", "2", "3"]
    assert len(set(weights.values())) == 1
    trainer.jobyard("fetch", "paddle/job.yml")
    assert json.loads((trainer.folder / "paddle-collective/metrics.json").read_text())["max_error"] < 0.01


def test_the_demo_fits_its_line(local_user):
    result = local_user.jobyard("run", ROOT / "examples/demo/job.yml", "--again")
    slope, intercept = re.search(r"\[0\] 4 ranks agree on y = (\S+)x \+ (\S+)", result.stdout).groups()
    assert (float(slope), float(intercept)) == pytest.approx((3, 2), abs=0.05)
    assert "demo (run 1 on localhost) succeeded" in result.stderr


@pytest.mark.timeout(900)
@pytest.mark.slow
def test_spark_and_polars_write_the_same_click_log_records(trainer):
    small = ["env.DISPLAYS=500", "env.FILES=2", "benchmark.runs=1", "benchmark.warmup=0"]
    quick_start = "env.JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    result = trainer.jobyard("run", "click-log/job.yml", "--json", *(f"--set={each}" for each in (*small, quick_start)))
    assert "[check] 500 records in 2 files, the same as spark's" in result.stderr
    spark, polars = (point["usage"]["peak_memory_bytes"] for point in json.loads(result.stdout)[0]["points"])
    assert spark > 2 * polars  # The JVM is no child that PySpark waits for, and it counts.


SCORE_AND_TABULATE = """
import json, pickle, sys, pandas
from sklearn.datasets import load_digits
model, record = pickle.load(open(sys.argv[1], "rb")), json.load(sys.stdin)
table = pandas.json_normalize(record["points"])
best = table.loc[table["metrics.val_loss"].idxmin()]
assert pandas.Series(record["metrics"])["val_loss"] == best["metrics.val_loss"]
assert model.loss_ == best["metrics.train_loss"]
pixels, labels = load_digits(return_X_y=True)
print(f"RATE={best['params.RATE']},HIDDEN={best['params.HIDDEN']}", len(table), model.score(pixels / 16, labels))
"""


@pytest.mark.timeout(900)
@pytest.mark.parametrize("points", [4, pytest.param(12, marks=pytest.mark.slow)])
def test_tune_ends_by_naming_and_fetching_its_best_point(local_user, points):
    user, python = local_user, built("examples/bin/python")
    shutil.copytree(ROOT / "examples/tune", user.folder / "tune")
    file = user.folder / "tune/job.yml"
    # The examples' environment stands in for `packages`, since no index is in reach.
    text = file.read_text().replace("packages: [scikit-learn]", f"setup: PATH={python.parent}:$PATH")
    file.write_text(text if points == 12 else text.replace("[8, 32, 128]", "[32]"))
    said = user.call(user.folder / "tune/tune.sh", PATH=f"{BIN}:{os.environ['PATH']}").stderr
    (model,) = user.folder.glob("results/tune/*/model.pkl")
    record = json.dumps(user.record("status", "tune"))
    argv = [python, "-c", SCORE_AND_TABULATE, model]
    best, rows, accuracy = subprocess.check_output(argv, input=record, text=True).split()
    assert (model.parent.name, int(rows)) == (best, points) and float(accuracy) > 0.95
    assert re.search(rf"Chose the lowest val_loss \S+ at {best}\.", said)
    assert (user.folder / "tune.html").read_text().count('class="curve ') == 3 * points
