"""What the controller makes of `packages` and `python`."""

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._job.fingerprint import fingerprint
from ansible_collections.jobyard.core.plugins.module_utils._job.kinds import FieldError
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.site import fit_to_target, site_of
from ansible_collections.jobyard.core.plugins.plugin_utils._environments.packages.locks import check_lock
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile.loading import from_mapping

PROJECT = '[project]\nname = "a"\nversion = "1"\ndependencies = ["b>=1"]\n'
SOURCED = PROJECT + '[tool.uv.sources]\nb = {url = "https://example.org/b-1.whl"}\n'
LOCK = """\
[[package]]
name = "a"
[package.metadata]
requires-dist = [
    {name = "b", specifier = ">=1"},
    {name = "c", git = "https://example.org/c?rev=v1%2F2"},
    {name = "f", url = "https://example.org/f-1.whl", marker = "python_full_version < '3.11'"},
    {name = "g", git = "ssh://git@example.org/g.git?subdirectory=s&rev=v1"},
    {name = "h", marker = "sys_platform == 'linux' and extra == 'gpu'", index = "https://example.org/cu124"},
    {name = "h", marker = "sys_platform != 'linux' and extra == 'gpu'"},
]
provides-extras = ["gpu"]
requires-dev = {dev = [{name = "d"}, {name = "e"}], docs = [{name = "e"}]}
"""
LOCKED = """\
[project]
name = "a"
dependencies = [
    "B >= 1", "c",
    "f @ https://example.org/f-1.whl#sha256=00 ; python_version < '3.11'",
    "g @ git+ssh://git@example.org/g.git@v1#subdirectory=s",
]
optional-dependencies = {GPU = ["h"]}
[dependency-groups]
dev = ["d", {include-group = "docs"}]
docs = ["e"]
[tool.uv.sources]
c = {git = "https://example.org/c", rev = "v1/2"}
h = [{index = "cuda", marker = "platform_system == 'Linux'", extra = "gpu"}]
[[tool.uv.index]]
name = "cuda"
url = "https://example.org/cu124/"
"""


def load(folder, files=(), **fields):
    for name, text in dict(files).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return from_mapping({"name": "a", "run": "true", **fields}, str(folder))


@pytest.mark.parametrize(
    ("fields", "files", "message"),
    [
        ({"packages": "numpy"}, {}, r"For a list, write \[numpy\]"),
        ({"packages": "uv.lock"}, {}, "Name the pyproject.toml beside it"),
        ({"packages": "requirements.txt"}, {}, "No such file"),
        ({"packages": ["requirements.txt"]}, {"requirements.txt": ""}, "Write packages: requirements.txt"),
        ({"packages": ["-i https://me:word@example.org"]}, {}, "holds a password"),
        ({"packages": [f"b @ git+https://ghp_{'x' * 36}@example.org/b"]}, {}, "holds a password"),
        ({"packages": ["b>=1", "<2"]}, {}, 'Write "b>=1,<2", in quotes'),
        ({"packages": ["-e ."], "workdir": "."}, {"pyproject.toml": SOURCED}, r"takes b from \[tool.uv.sources\]"),
        ({"packages": ["dist/a-1-py3-none-any.whl"]}, {}, "names a file on this machine"),
        ({"packages": ["--find-links wheels"]}, {}, "names a file on this machine"),
        ({"packages": "a.txt"}, {"a.txt": "-r b.txt", "b.txt": "-r a.txt"}, "includes itself"),
        ({"packages": ["-e ."]}, {"pyproject.toml": PROJECT}, "would not be shipped"),
        ({"packages": ["-e ."], "workdir": "."}, {"setup.py": ""}, "has only a setup.py"),
        ({"packages": [".[x]"], "workdir": "."}, {"pyproject.toml": PROJECT}, 'has no extra "x"'),
        ({"packages": ["."], "workdir": "."}, {"pyproject.toml": PROJECT, "setup.py": "ext_modules"}, "compiled code"),
        ({"packages": "pyproject.toml"}, {"pyproject.toml": "[tool.poetry]\n"}, r"dependencies under \[project\]"),
        ({"packages": "pyproject.toml"}, {"pyproject.toml": "[project"}, r"pyproject\.toml: Expected"),
        ({"packages": "environment.yml"}, {"environment.yml": "dependencies: numpy"}, "is no conda environment"),
        ({"packages": "environment.yml"}, {"environment.yml": "dependencies:\n\t- a"}, r"yml:2 is not YAML"),
        ({"packages": [], "python": 3.10}, {}, "Put it in quotes"),
        ({"packages": [], "python": "python3"}, {}, "is not a version of Python"),
        ({"python": "3.12"}, {}, "needs packages"),
    ],
)
def test_a_refusal_names_the_cause(tmp_path, fields, files, message):
    with pytest.raises(FieldError, match=message):
        load(tmp_path, files, **fields)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_file_in_a_subfolder_may_name_the_project_as_pip_would_from_above(tmp_path, end):
    files = {"pyproject.toml": PROJECT, "requirements/dev.txt": f"-e .{end}c \\{end}>2{end}"}
    inputs = load(tmp_path, files, packages="requirements/dev.txt", workdir=".")["inputs"]["packages"]
    assert (inputs["requirements"], [each["folder"] for each in inputs["own"]]) == ("b>=1\nc  >2\n", ["."])


@pytest.mark.parametrize("line", ["B @ https://me@example.org/b-1.whl", "git+ssh://git@example.org/b#egg=b"])
def test_a_line_of_its_own_stands_in_for_a_projects_source(tmp_path, line):
    job = load(tmp_path, {"pyproject.toml": SOURCED}, packages=["-e .", line], workdir=".")
    assert job["inputs"]["packages"]["requirements"] == f"b>=1\n{line}\n"


@pytest.mark.parametrize("packages", [[], ["numpy"]])
def test_paddlecloud_refuses_packages_by_name(tmp_path, packages):
    site = site_of("cloud", {"jobyard_backend": "paddlecloud"}.get)
    with pytest.raises(InvalidJob, match=r"^packages: .* PaddleCloud\. Choose an image"):
        fit_to_target(load(tmp_path, packages=packages)["spec"], site)


def test_the_fingerprint_has_python_and_an_empty_list_but_not_the_projects_place(tmp_path):
    def of(folder, **fields):
        return fingerprint(load(folder, {"pyproject.toml": PROJECT}, **fields)["spec"], None)

    assert len({of(tmp_path), of(tmp_path, packages=[]), of(tmp_path, packages=[], python="3.12")}) == 3
    assert len({of(each, packages="pyproject.toml", workdir=".") for each in (tmp_path, tmp_path / "moved")}) == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("B >= 1", "b>=2"),
        ("B >= 1", "b[fast]>=1"),
        ('"B >= 1", ', ""),
        ('"c",', '"c", "d",'),
        ('GPU = ["h"]', 'GPU = ["h", "b>=1"]'),
        ('GPU = ["h"]', ""),
        ("f-1.whl", "f-2.whl"),
        ("'3.11'", "'3.12'"),
        ("@v1#", "@v2#"),
        ("subdirectory=s", "subdirectory=t"),
        ("cu124", "cu128"),
        ("'Linux'", "'Darwin'"),
        ('example.org/c"', 'example.org/fork"'),
        ('docs = ["e"]', 'docs = ["e", "d"]'),
        ("v1/2", "v1/3"),
    ],
)
def test_a_lock_is_held_against_the_project(tmp_path, old, new):
    def check(text):
        job = load(tmp_path, {"pyproject.toml": text, "uv.lock": LOCK}, packages="pyproject.toml")
        check_lock(job["inputs"]["packages"]["project"])

    check(LOCKED)
    with pytest.raises(FieldError, match="Run `uv lock`"):
        check(LOCKED.replace(old, new))
