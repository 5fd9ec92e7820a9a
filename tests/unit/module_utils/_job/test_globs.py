import os
import shutil

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job import globs


@pytest.fixture
def root(tmp_path):
    for name in ("a.json", "b[1].txt", "out/.hidden", "out/c.json", "out/deep/d.json"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "link").symlink_to("out")
    return tmp_path


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["*.json", "./a.json"], ["a.json"]),
        (["*.JSON", "missing/*", "a.json/*"], []),
        (["**/*.json"], ["a.json", "out/c.json", "out/deep/d.json"]),
        (["*/*.json"], ["out/c.json"]),
        *[([glob], ["out/.hidden", "out/c.json", "out/deep/d.json"]) for glob in ("out", "out/", "out/**", "out/*")],
        (["b[1].txt"], ["b[1].txt"]),
        (["link", "link/*"], ["link"]),
    ],
)
def test_matching(root, patterns, expected):
    assert globs.matching(root, patterns) == expected


def test_a_running_job_may_delete_a_folder_during_the_walk(root, monkeypatch):
    scandir = os.scandir

    def deleting_first(folder):
        if folder == str(root / "out/deep"):
            shutil.rmtree(folder)
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", deleting_first)
    assert globs.matching(root, ["out"]) == ["out/.hidden", "out/c.json"]
