"""The stand-in for PaddleCloud, and a target that has its client.

A test file gets the `cloud` fixture with `pytest_plugins = ["support.paddlecloud"]`.
"""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.paddlecloud import backend
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes

from .cluster import ROOT
from .target import Target
from .waiting import eventually, lines_of

OWN_KEYS = "[token]\ntoken_name = mine\nuser_ak = own-ak\nuser_sk = own-sk\n[server]\nhost = localhost\nport = 80\n"
ACCOUNTS = {"own-ak": "own-sk", "MY-ACCESS-KEY": "MY-SECRET-KEY"}
KEYS = {"ak": "MY-ACCESS-KEY", "sk": "MY-SECRET-KEY"}


class Service:
    def __init__(self, path, home, **environment):
        """The user whose home this is has a client configuration of their own."""
        self.path = path
        self.client = path / "paddlecloud"
        self.user_config = home / ".paddlecli/config"
        for folder in (path / "jobs", self.user_config.parent):
            folder.mkdir(parents=True)
        self.user_config.write_text(OWN_KEYS)
        self.client.write_text(
            f"#!{sys.executable} -IS\nimport runpy, sys\nsys.argv.insert(1, {str(path)!r})\n"
            f"runpy.run_path({str(ROOT / 'tests/clusters/paddlecloud.py')!r}, run_name='__main__')\n"
        )
        self.client.chmod(0o755)
        self.settings = {}
        self.set(accounts=ACCOUNTS, faults={}, environment={"PATH": os.defpath, **environment})

    def wrap_client(self):
        """Put a shell script in the client's place."""
        inner = self.client.rename(self.path / "inner")
        self.client.write_text(f'#!/bin/sh\nexec {shlex.quote(str(inner))} "$@"\n')
        self.client.chmod(0o755)

    def set(self, **settings):
        self.settings |= settings
        (self.path / "draft").write_text(json.dumps(self.settings))
        (self.path / "draft").replace(self.path / "service.json")

    def fail(self, **faults):
        self.set(faults=faults)

    def calls(self, verb):
        return [call for call in map(json.loads, lines_of(self.path / "calls")) if verb in call[:6]]

    def jobs(self):
        return sorted((self.path / "jobs").iterdir(), key=lambda job: self.request(job.name)["at"])

    def job(self, job_id):
        return self.path / "jobs" / job_id

    def request(self, job_id):
        return json.loads((self.job(job_id) / "request").read_text())

    def states(self):
        return {job.name: (job / "state").read_text() for job in self.jobs()}

    def await_states(self, *states):
        eventually(lambda: sorted(self.states().values()) == sorted(states))

    def log(self, job_id, node="trainer-0"):
        return (self.job(job_id) / f"{node}.log").read_text()

    def stop(self):
        for job in self.jobs():
            (job / "kill").touch()
        entry = os.fsencode(self.path / "jobs")
        pids = [int(path.name) for path in Path("/proc").glob("[0-9]*")]
        runners = [pid for pid in pids if entry in processes.read_proc(pid, "cmdline")]
        eventually(lambda: not any(entry in processes.read_proc(pid, "cmdline") for pid in runners))


class Cloud(Target):
    def __init__(self, path):
        super().__init__(path)
        self.service = Service(path / "service", path / "user", MARKS=str(self.marks))
        self.defaults = {"client": str(self.service.client), "group": "research"}
        self.variables |= {"jobyard_backend": "paddlecloud", "jobyard_paddlecloud": self.defaults}

    def write(self, **files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(text.encode() if isinstance(text, str) else text)

    def all_that_is_stored(self):
        return b"".join(
            path.read_bytes() for path in self.home().rglob("*") if path.is_file() and path.suffix != ".pyz"
        )


def flags_of(arguments):
    """Each flag of a command line with its values."""
    flags = {}
    for word in arguments:
        if word.startswith("--"):
            assert word not in flags
            values = flags[word] = []
        elif flags and word != "train":
            values.append(word)
    return {flag: " ".join(values) for flag, values in flags.items()}


@pytest.fixture
def cloud(tmp_path, monkeypatch):
    cloud = Cloud(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("MARKS", str(cloud.marks))
    monkeypatch.setattr(backend, "_SEARCH_PAUSES", (0, 0))
    yield cloud
    cloud.service.stop()
