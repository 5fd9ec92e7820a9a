"""Each folder format-N holds a store as a release wrote it. Every later release must open it whole."""

import json
from pathlib import Path

import pytest
from support.stored import Reader
from support.surface import missing_from

pytestmark = pytest.mark.parametrize("kept", sorted(Path(__file__).parent.glob("format-*")), ids=lambda path: path.name)


def runs_in(store):
    return sorted(store.glob("jobs/*/*/*/intent.json"))


def test_it_reads_as_it_did(kept, tmp_path):
    expected = json.loads((kept / "expected.json").read_text())
    # 0.1.0 listed a sweep a second time, as `unknown`, if one of its hosts had had no part in an earlier run.
    expected["list"] = [row for row in expected["list"] if (row["name"], row["state"]) != ("sweep", "unknown")]
    assert missing_from(Reader(kept, tmp_path).answers(), expected) == []


def test_what_has_succeeded_is_not_run_again_and_the_rest_goes_on(kept, tmp_path):
    reader = Reader(kept, tmp_path)
    (reader.store / "interpreters").mkdir()  # Earlier releases kept these notes, which nothing reads now.
    (reader.store / "interpreters/0123456789abcdef").write_text("cpython-38 /no/python\n")
    before = runs_in(reader.store)
    both = "".join((reader.folder / file).read_text() for file in ("succeeded.yml", "elsewhere.yml"))
    (reader.folder / "both.yml").write_text(both)
    records = reader.json("run", "both.yml")
    assert [(record["state"], record["changed"]) for record in records] == [("succeeded", False)] * both.count("- name")
    assert runs_in(reader.store) == before

    retried = reader.record("retry", "broken", "-t", "n1", "--set", "env.CODE=9", exits=1)
    assert (retried["run_number"], retried["exit_code"], retried["log_tail"]) == (3, 9, ["shipped"])
    assert reader.record("run", "endless.yml", "--set", "name=removed", "--check")["run_number"] == 2


def test_a_benchmarks_report_has_its_command_and_date(kept, tmp_path):
    shown = Reader(kept, tmp_path).jobyard("report", "benchmark", "-t", "n1").stdout
    started_at = json.loads((kept / "expected.json").read_text())["report benchmark -t n1"]["started_at"]
    assert f"Started on {started_at[:10]} at {started_at[11:19]} UTC." in shown
    assert "\ncommand: sleep $PAUSE\n" in shown
