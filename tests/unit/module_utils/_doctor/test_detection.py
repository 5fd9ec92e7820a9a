import os

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._doctor import detection


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(detection, "_SCRATCH_ROOTS", (str(tmp_path),))
    monkeypatch.setattr(detection, "_MEMORY_FILE_SYSTEMS", ())  # pytest's own folder may be in memory.
    return lambda **environment: detection._scratch(environment, "ann")


def test_the_profiles_variable_comes_before_the_usual_places(scratch, tmp_path):
    assert scratch(SCRATCH=f"{tmp_path}/missing") is None
    (tmp_path / "ann").mkdir()
    assert scratch(SCRATCH=".") == {"typed": f"{tmp_path}/ann", "path": f"{tmp_path}/ann", "is_shared": True}
    assert scratch(PSCRATCH=str(tmp_path))["typed"] == "$PSCRATCH"


def test_another_users_folder_is_none(scratch, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: tmp_path.stat().st_uid + 1)
    assert scratch(SCRATCH=str(tmp_path)) is None


def test_the_nearest_mount_gives_the_file_system():
    assert detection._file_system_of("/proc/self/fd") == "proc" != detection._file_system_of("/")
