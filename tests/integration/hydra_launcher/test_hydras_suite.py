"""Hydra's own tests for launchers."""

import pytest
from hydra.test_utils import launcher_common_tests as suites

QUICK = {"test_sweep_2_jobs", "test_sweep_with_custom_resolver", "test_get_orig_dir_multirun"}


def mostly_slow(suite):
    for name in set(dir(suite)) - QUICK:
        if name.startswith("test_"):
            pytest.mark.slow(getattr(suite, name))
    return suite


@pytest.fixture(autouse=True)
def project(local_user, monkeypatch):
    monkeypatch.setenv("HOME", str(local_user.home))
    monkeypatch.delenv("JOBYARD_HOME", raising=False)
    monkeypatch.chdir(local_user.folder)


@pytest.fixture
def tmpdir(local_user):
    """Hydra's tests put their application here, and it must not hold the home folder."""
    return local_user.folder


@pytest.fixture
def launcher_name():
    return "jobyard"


@mostly_slow
class TestLauncher(suites.LauncherTestSuite):
    @pytest.fixture
    def overrides(self):
        return ["hydra.launcher.workdir=null"]


@mostly_slow
class TestBatches(suites.BatchedSweeperTestSuite):
    @pytest.fixture
    def overrides(self):
        return ["hydra.launcher.workdir=null", "hydra.sweeper.max_batch_size=2"]


@mostly_slow
class TestApplications(suites.IntegrationTestSuite):
    """These expect a job to see the script's own paths, which takes `chdir`."""

    @pytest.fixture
    def task_launcher_cfg(self):
        return {}

    @pytest.fixture
    def extra_flags(self, tmpdir):
        return ["-m", "hydra/launcher=jobyard", f"hydra.launcher.chdir={tmpdir}"]
