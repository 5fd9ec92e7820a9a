"""Jobs with `packages`, through the engine and without Ansible."""

import os
import subprocess

import yaml
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.calls import prepare
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.report import Report

from .engine import Play
from .forks import in_a_fork
from .user import BIN

SUM = "python -c 'import numpy; print(\"sum\", numpy.arange(5).sum())'"


def versions(record):
    return record["environment"]["packages"]["versions"]


def point_at(user, index, home, host=None, **variables):
    """Give the user's hosts the index, with NumPy, and a store in `home`."""
    index.add_numpy()
    inventory = user.home / "site.yml"
    site = {"jobyard_home": str(home), "jobyard_env": index.settings | variables}
    inventory.write_text(yaml.safe_dump({"all": {"hosts": {host: site}} if host else {"vars": site}}))
    user.inventories.append(inventory)


def without_packages(file):
    """For an example on a cluster whose user reaches no copy of PyTorch's wheels. Its jobyard_setup brings PyTorch."""
    lines = file.read_text().splitlines(keepends=True)
    file.write_text("".join(line for line in lines if not line.startswith("packages:")))
    return file


def lock(folder, index):
    variables = {**os.environ, **index.walled_in, "UV_DEFAULT_INDEX": index.url, "UV_NO_CACHE": "1"}
    subprocess.run(
        [BIN / "uv", "lock", "--quiet", "--python", "/usr/bin/python3"], cwd=folder, env=variables, check=True
    )


def lock_numpy(folder, index):
    (folder / "pyproject.toml").write_text('[project]\nname = "a"\nversion = "1"\ndependencies = ["numpy"]\n')
    lock(folder, index)


def builds_in(home):
    """The folders of a store's environments, whole or not."""
    return sorted(path for path in home.glob("environments/packages/*/build-*") if path.parent.name.count("-") == 2)


class _Listener(Report):
    def __init__(self):
        self.notices, self.output = [], ""

    def notice(self, text):
        self.notices.append(text)

    def log(self, text):
        self.output += text


class _ForkingPlay(Play):
    """Like the runtime, it answers each request in a process of its own, since a builder is a fork of that."""

    def deliver(self, number, answer):
        return in_a_fork(answer)


class Site:
    def __init__(self, target):
        self.target = target
        self.variables = target.variables
        self.heard = _Listener()

    def write(self, **files):
        """Into the project. In a name, __ stands for / and the last _ for a dot."""
        for name, text in files.items():
            path = self.target.folder / ".".join(name.replace("__", "/").rsplit("_", 1))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())

    def run(self, again=False, check=False, wait=True, **fields):
        """Returns the record."""
        self.heard = _Listener()
        job = {"name": self.target.name, "target": "all" if "nodes" in fields else "n1", "run": "true", **fields}
        request = {"verb": "run", "folder": str(self.target.folder), "check": check, "target": None}
        request |= {"options": {"again": again, "wait": wait}, "jobs": {"items": [job], "is_one": False}}
        (record,) = prepare(request, _ForkingPlay(self.target))(self.heard).records
        return record

    def output(self, **fields):
        """Of a job that has to succeed."""
        record = self.run(**fields)
        assert record["state"] == "succeeded", self.heard.output
        return self.heard.output

    @property
    def progress(self):
        of_any_submit = ("Changed since run", "It starts afresh")
        return "\n".join(notice for notice in self.heard.notices if not notice.startswith(of_any_submit))

    def builds(self, host="n1"):
        return builds_in(self.target.home(host))
