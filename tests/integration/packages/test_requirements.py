"""Lists and requirements.txt: what is built, when, and from where."""

import os
import re
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._environments.builder import Builder
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob, Unreachable
from ansible_collections.jobyard.core.plugins.module_utils._machine import disk
from ansible_collections.jobyard.core.plugins.module_utils._operations import environments, removal
from ansible_collections.jobyard.core.plugins.plugin_utils._environments.packages import supplies
from support.cluster import built
from support.index import serving
from support.packages import versions
from support.target import until
from support.waiting import eventually

BOTH = {"alpha": "1.0", "beta": "1.0"}
VERSION = "python -c 'import sys; print(*sys.version_info[:2], sep=\".\")'"


def prune(site, older_than=-60, check=False):
    """Returns the row of what the jobs share."""
    return site.target.call(removal.prune, names=None, older_than=older_than, purge=False, check=check)["disk"][-1]


def test_one_build_serves_runs_ranks_points_and_jobs(site, index):
    record = site.run(packages=["alpha"], setup="beta", run="alpha; python -c 'import beta'", procs=2)
    assert (record["state"], versions(record)) == ("succeeded", BOTH)
    assert site.heard.output.count("alpha 1.0") == 2 and "beta 1.0" in site.heard.output
    assert "+ alpha==1.0" in site.progress
    index.requests.clear()

    assert site.run(name="sweep", packages=["alpha"], run="alpha", matrix={"N": [1, 2]})["state"] == "succeeded"
    assert site.output(packages=["alpha"], run=["alpha"]) == "alpha 1.0\n"
    assert (len(site.builds()), index.requests, site.progress) == (1, [], "")


def test_the_fingerprint_has_the_files_contents_but_not_what_they_resolve_to(site, index):
    site.write(requirements_txt="-r deps/base.txt\n", deps__base_txt="alpha\n-c limits.txt\n", deps__limits_txt="")
    first = site.run(packages="requirements.txt")
    index.add("beta", "2.0")
    site.write(requirements_txt="\ufeff# As Windows saves it.\r\n-r \\\r\n  deps/base.txt\r\n")
    assert not site.run(packages="requirements.txt")["changed"]

    site.write(deps__limits_txt="beta>1\n")
    second = site.run(packages="requirements.txt")
    assert (versions(first), versions(second)) == (BOTH, {**BOTH, "beta": "2.0"})
    assert first["fingerprint"] != second["fingerprint"]


def test_a_job_dir_keeps_its_versions_although_the_environment_has_gone(site, index):
    job = {"packages": ["beta"], "run": "beta; exit 1"}
    site.run(**job)
    index.add("beta", "2.0")
    disk.delete(site.target.home() / "environments")
    assert site.output(name="other", packages=["beta"], run="beta") == "beta 2.0\n"
    assert versions(site.run(**job)) == {"beta": "1.0"}
    assert site.heard.output.startswith("beta 1.0\n")


def test_a_job_dir_needs_no_build_after_a_change_to_the_inventory(site):
    site.run(packages=["beta"], run="exit 1")
    site.variables["jobyard_setup"] = "export MENDED=1"
    assert site.run(packages=["beta"], run="exit 1")["run_number"] == 2
    assert len(site.builds()) == 1


@pytest.mark.parametrize("resume", [False, True])
def test_a_variable_in_a_requirement_chooses_the_environment(site, index, resume):
    index.add("beta", "2.0")
    job = {"packages": [f"http://{index.address}/files/beta-${{V}}-py3-none-any.whl"], "run": "beta", "resume": resume}
    assert [site.output(**job, env={"V": each}) for each in ("1.0", "2.0")] == ["beta 1.0\n", "beta 2.0\n"]


def test_a_secret_index_chooses_the_environment_but_its_password_does_not(site, index):
    def output(name, index, password):
        site.variables["UV_DEFAULT_INDEX"] = f"http://me:{password}@{index.address}/simple"
        return site.output(name=name, packages=["beta"], run="beta", secrets=["UV_DEFAULT_INDEX"])

    assert output("a", index, "first-word") == output("b", index, "second-word") == "beta 1.0\n"
    assert len(site.builds()) == 1
    with serving() as other:
        other.add("beta", "2.0")
        assert output("c", other, "first-word") == "beta 2.0\n"


def test_the_files_that_environments_share_are_read_only(site):
    site.variables["jobyard_env"]["UV_LINK_MODE"] = "hardlink"
    site.run(packages=["beta"])
    assert versions(site.run(packages=["alpha"])) == BOTH
    first, second = (next(build.glob("env/lib/*/site-packages/beta.py")) for build in site.builds())
    assert (first.samefile(second), first.stat().st_mode & 0o222) == (True, 0)


def test_pip_is_not_another_pythons(site, index):
    assert site.run(packages=[], run="pip install beta")["state"] == "failed"
    assert "this environment has no pip" in site.heard.output
    index.add("pip", "1.0")
    assert site.output(packages=["pip"], run="pip") == "pip 1.0\n"


def test_a_gangs_hosts_get_the_leaders_versions(site, index):
    site.run(name="earlier", packages=["beta"])
    index.add("beta", "2.0")
    assert site.output(packages=["beta"], run="beta", nodes=3).count("beta 1.0") == 3


def test_a_failed_build_shows_the_installers_words_and_submits_nothing(site):
    with pytest.raises(InvalidJob, match=r"(?s)on n1, uv could not install them:.*no version of beta==9"):
        site.run(packages=["beta==9"])
    assert (site.builds(), list(site.target.home().glob("jobs/*/*/*"))) == ([], [])


def test_a_check_builds_nothing(site, index):
    assert site.run(packages=["alpha"], check=True)["message"] == "would start run 1"
    assert (site.target.home().exists(), index.requests) == (False, [])


def test_an_environment_whose_python_has_gone_is_built_again(site):
    site.run(packages=["beta"])
    (site.builds()[0] / "env/bin/python").unlink()
    assert site.output(packages=["beta"], run="beta") == "beta 1.0\n"


def test_python_is_the_fields_or_the_projects_or_the_targets(site):
    oldest = built("python3.8/bin/python").resolve()
    site.variables["jobyard_setup"] = f"export PATH=$PATH:{oldest.parent}"
    assert site.output(packages=[], run=VERSION) == "{}.{}\n".format(*sys.version_info)
    assert site.output(packages=["beta"], python="3.8", run=VERSION) == "3.8\n"
    site.write(requirements_txt="beta\n", **{"_python-version": "3.8\n"})
    assert site.output(packages="requirements.txt", run=VERSION) == "3.8\n"
    with pytest.raises(InvalidJob, match=r"(?s)with Python 3.99:.*put that Python on PATH"):
        site.run(packages=[], python="3.99")


@pytest.mark.parametrize("where", ["pip.conf", "uv.toml", "jobyard_setup", "requirements.txt"])
def test_the_index_may_be_named_in(site, index, where):
    site.variables["jobyard_env"] = {"XDG_CONFIG_HOME": str(site.target.folder)}
    site.write(requirements_txt="beta\n")
    if where == "pip.conf":
        site.write(pip__pip_conf=f"[global]\nindex-url = {index.url}\n")
    elif where == "uv.toml":
        site.write(uv__uv_toml=f'[[index]]\nurl = "{index.url}"\ndefault = true\n')
    elif where == "jobyard_setup":
        site.variables["jobyard_setup"] = f"export PIP_INDEX_URL={index.url}"
    else:
        site.variables["jobyard_env"]["PIP_INDEX_URL"] = f"{index.url}/elsewhere"
        site.write(requirements_txt=f"--index-url {index.url}\nbeta\n")
    assert site.output(packages="requirements.txt", run="beta") == "beta 1.0\n"
    assert "controller" not in site.progress


def test_a_sites_folder_of_wheels_serves_without_an_index(site, index, tmp_path):
    for name, content in index.files.items():
        (tmp_path / name).write_bytes(content)
    site.variables["jobyard_env"] = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": f"/no/such/folder {tmp_path}"}
    assert (versions(site.run(packages=["alpha"])), index.requests) == (BOTH, [])


def test_a_uv_toml_above_the_store_is_not_read(site):
    (site.target.path / "homes").mkdir()
    (site.target.path / "homes/uv.toml").write_text("no-index = true\n")
    assert versions(site.run(packages=["alpha"])) == BOTH


def test_a_jobyard_setup_that_fails_in_a_build_is_named(site):
    site.variables["jobyard_setup"] = "echo no such module; false"
    with pytest.raises(InvalidJob, match=r"(?s)jobyard_setup also runs before a build.*no such module"):
        site.run(packages=[])


@pytest.mark.parametrize("form", ["variable", "file", "secret"])
def test_a_password_of_an_index_is_neither_shown_nor_stored(site, index, monkeypatch, form):
    index.login = "me:s3cr3t-word"
    site.variables["jobyard_env"] = {}
    job = {"packages": "requirements.txt"}
    if form == "variable":  # Of the login.
        monkeypatch.setenv("PIP_INDEX_URL", f"http://{index.login}@{index.address}/simple")
    head = {"file": f"-i http://{index.login}@", "secret": "-i http://me:${SECRET}@"}.get(form, "# ")
    if form == "secret":
        site.variables["SECRET"], job["secrets"] = "s3cr3t-word", ["SECRET"]
    site.write(requirements_txt=f"{head}{index.address}/simple\nbeta\n")
    assert site.output(**job, run="beta") == "beta 1.0\n"
    shown = site.progress

    site.write(requirements_txt=f"{head}{index.address}/simple\nhttp://{index.login}@{index.address}/files/x y z\n")
    with pytest.raises(InvalidJob, match="uv could not install them") as failure:
        site.run(**job)
    assert "s3cr3t" not in f"{shown}{site.progress}{failure.value}"
    stored = [path for path in site.target.home().rglob("*") if path.is_file() and not path.is_symlink()]
    assert [path for path in stored if b"s3cr3t" in path.read_bytes()] == []


@pytest.mark.parametrize("form", ["requirement", "index"])
def test_a_secret_in_a_urls_query_or_path_is_not_stored(site, index, form):
    if form == "requirement":
        name, value = "SECRET", "s3cr3t-word"
        packages = [f"beta @ http://{index.address}/files/beta-1.0-py3-none-any.whl?signature=${{SECRET}}"]
    else:
        name, value, packages = "PIP_INDEX_URL", f"http://{index.address}/simple/s3cr3t-word", ["beta"]
    site.variables |= {name: value, "jobyard_env": {}}
    assert site.output(packages=packages, secrets=[name], run="beta") == "beta 1.0\n"
    stored = [path for path in site.target.home().rglob("*") if path.is_file() and not path.is_symlink()]
    assert [path for path in stored if b"s3cr3t" in path.read_bytes()] == []


def test_hosts_that_reach_no_index_get_wheels_for_their_own_python_from_the_controller(site, index, monkeypatch):
    index.add("gamma", "1.0", requires=["alpha"], tag="py38-none-any")
    index.add("gamma", "2.0", tag="py311-none-any")
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    oldest = built("python3.8/bin/python").resolve()
    site.variables["jobyard_env"] = {"PIP_INDEX_URL": "", "PATH": f"{oldest.parent}:{os.environ['PATH']}"}
    record = site.run(packages=["gamma"], python="3.8", run="gamma; python -c 'import alpha'", nodes=2)
    assert (record["state"], versions(record)) == ("succeeded", {**BOTH, "gamma": "1.0"})
    assert site.heard.output.count("gamma 1.0") == 2
    assert "n2 cannot reach the package index" in site.progress
    assert len(re.findall(r"controller: +\+ gamma", site.progress)) == 1


@pytest.mark.parametrize(("glibc", "version"), [("2.17", "1.0"), ("2.30", "2.0"), (None, "3.0")])
def test_the_controller_fetches_for_another_kind_of_machine(site, index, tmp_path, glibc, version):
    tags = ["manylinux_2_17_aarch64", "manylinux_2_28_aarch64", "musllinux_1_2_aarch64", "manylinux_2_17_x86_64"]
    for number, tag in enumerate(tags, start=1):
        index.add("gamma", f"{number}.0", tag=f"cp39-cp39-{tag}")
    builder = Builder(tmp_path / "log", {**os.environ, **index.settings}, [])
    builder.inputs = {"packages": {"python": None, "own": [], "requirements": "gamma", "constraints": ""}}
    with tarfile.open(supplies.wheels({"machine": "aarch64", "glibc": glibc, "python": "3.9.2"}, builder)) as archive:
        assert f"site-packages/gamma-{version}.dist-info/METADATA" in archive.getnames()


def test_the_controllers_index_does_not_stand_in_for_the_sites_unasked(site, index, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    with serving() as down:
        site.variables["jobyard_env"] = {"PIP_INDEX_URL": down.url}
    with pytest.raises(InvalidJob, match='put UV_OFFLINE: "1" into jobyard_env'):
        site.run(packages=["alpha"])
    site.variables["jobyard_env"]["UV_OFFLINE"] = "1"
    assert versions(site.run(packages=["alpha"])) == BOTH


def test_nor_does_it_stand_in_for_the_sites_folder_of_wheels(site, index, monkeypatch, tmp_path):
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    site.variables["jobyard_env"] = {"PIP_INDEX_URL": "", "PIP_FIND_LINKS": str(tmp_path)}
    with pytest.raises(InvalidJob, match='put UV_OFFLINE: "1" into jobyard_env'):
        site.run(packages=["alpha"])


def test_the_controller_fetches_by_the_jobs_variables(site, index):
    index.add("beta", "2.0")
    index.add("gamma", "3.0")
    site.variables["jobyard_env"] = {"UV_OFFLINE": "1", "UV_RESOLUTION": "lowest"}
    packages = ["beta>=1", f"http://{index.address}/files/gamma-${{V}}-py3-none-any.whl"]
    record = site.run(packages=packages, env={"UV_DEFAULT_INDEX": index.url, "V": "3.0"})
    assert versions(record) == {"beta": "1.0", "gamma": "3.0"}


def test_a_build_that_has_just_failed_does_not_cost_the_cache(site):
    site.run(packages=["beta"])
    with pytest.raises(InvalidJob):
        site.run(packages=["beta==9"])
    assert prune(site, older_than=3600)["freed_bytes"] == 0


def test_an_environment_goes_once_no_run_needs_it(site):
    site.run(name="ended", packages=["beta"])
    assert prune(site, older_than=3600)["freed_bytes"] == 0
    site.run(name="held", packages=["alpha"], run=f"{until('finish')}; alpha", wait=False)
    planned = prune(site, check=True)["freed_bytes"]
    assert len(site.builds()) == 2
    assert prune(site)["freed_bytes"] == planned > 0
    assert len(site.builds()) == 1

    site.target.mark("finish")
    site.target.name = "held"
    assert site.target.wait()["state"] == "succeeded"
    prune(site)
    assert list(site.target.home().glob("environments/*/*")) == []
    assert site.output(packages=["beta"], run="beta") == "beta 1.0\n"


def test_a_removal_leaves_the_users_own_files(site):
    own = [site.target.home() / "environments" / name / "mine/notes" for name in ("packages", "builders")]
    for path in own:
        path.parent.mkdir(parents=True)
        path.touch()
        os.utime(path.parent, (0, 0))
    prune(site)
    assert all(path.exists() for path in own)


def test_a_submit_whose_environment_is_removed_at_the_last_moment_starts_nothing(site, monkeypatch):
    def find_and_prune(*arguments, find=environments.for_new_run):
        found = find(*arguments)
        prune(site)
        return found

    with monkeypatch.context() as patch, pytest.raises(Unreachable, match="removed during the submit"):
        patch.setattr(environments, "for_new_run", find_and_prune)
        site.run(packages=["beta"], run='touch "$MARKS/ran"')
    assert not (site.target.marks / "ran").exists()
    assert site.output(packages=["beta"], run="beta") == "beta 1.0\n"


def test_a_removal_spares_a_build_that_is_under_way(site, index):
    site.run(packages=[])  # A fork must not come while another thread imports.
    prune(site)
    index.is_open.clear()
    with ThreadPoolExecutor() as pool:
        output = pool.submit(site.output, packages=["beta"], run="beta")
        eventually(lambda: any("files" in path for path in index.requests))
        prune(site)
        index.is_open.set()
        assert output.result() == "beta 1.0\n"
