import pytest
from support.packages import SUM, lock_numpy, point_at

ORIGIN = "python -c 'import numpy, os; print(os.path.realpath(numpy.__file__), os.path.exists(numpy.__cached__))'"


@pytest.fixture(autouse=True)
def _index_for_the_edge_node(yarn, user, index):
    point_at(user, index, yarn.home("yarn") / user.name, "yarn", HTTPS_PROXY="", **yarn.variables["jobyard_env"])


@pytest.mark.timeout(900)
def test_an_environment_is_packed_once_and_localised_and_goes_with_its_last_run(yarn, user):
    root = f"/user/{yarn.settings['user']}/.jobyard"

    def packed():
        folders = [f"{root}/{name}" for name in yarn.hdfs(root) if name.startswith("environment-")]
        return [yarn.webhdfs("GET", f"{each}/packed.tar.gz", "GETFILESTATUS")["FileStatus"] for each in folders]

    listed = user.job(target="yarn", nodes=2, packages=["numpy"], run=f"{SUM}; {ORIGIN}; numpy-config --version")
    log = user.jobyard("run", listed).stdout
    assert (log.count("sum 10"), log.count("/usercache/"), log.count("__init__.py True")) == (2, 2, 2)
    first = packed()
    other = user.job("other.yml", name=f"{user.name}-2", target="yarn", packages=["numpy"], run=SUM)
    assert "sum 10" in user.jobyard("run", other).stdout
    user.jobyard("remove", listed)
    assert packed() == first and len(first) == 1
    user.jobyard("remove", other)
    assert packed() == []


@pytest.mark.slow
def test_a_lock_runs_with_the_projects_own_code(user, index):
    lock_numpy(user.folder, index)
    (user.folder / "a.py").write_text("print('own')")
    locked = user.job(target="yarn", workdir=".", packages="pyproject.toml", run=f"cd /; {SUM}; python -m a")
    assert user.jobyard("run", locked).stdout == "sum 10\nown\n"


def test_conda_is_refused(user):
    (user.folder / "environment.yml").write_text("dependencies: [numpy]")
    refused = user.jobyard("run", user.job(target="yarn", packages="environment.yml", run="true"), exits=2)
    assert "a conda environment works only where it was built" in refused.stderr
