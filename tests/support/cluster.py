import contextlib
import os
import subprocess
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
_MISSING_PROGRAMS = 77


class Cluster:
    def __init__(self, path):
        self.path = path
        self.inventory = path / "inventory.yml"

    def home(self, host):
        return self.path / "homes" / host

    def groups(self, path, **groups):
        """Write an inventory that has the cluster's hosts in groups of the test's own, in the order given."""
        path.write_text(
            yaml.safe_dump({name: {"hosts": dict.fromkeys(hosts)} for name, hosts in groups.items()}, sort_keys=False)
        )
        return path

    def daemon(self, verb, name):
        subprocess.run([ROOT / "tests/clusters/daemon", verb, self.path, name], check=True)


@contextlib.contextmanager
def started(kind, path, **settings):
    up = subprocess.run(
        [ROOT / "tests/clusters/up", kind, path], env=os.environ | settings, capture_output=True, text=True
    )
    if up.returncode == _MISSING_PROGRAMS:
        pytest.skip(f"no {kind} cluster: {up.stderr.strip()}")
    assert up.returncode == 0, up.stderr
    try:
        yield Cluster(path)
    finally:
        subprocess.run([ROOT / "tests/clusters/down", path], check=True)


def make_folder(path):
    """Make a folder that belongs to the owner of the one above it, who in a test on Slurm is not root."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        above = path.parent.stat()
        if os.getuid() == 0:
            os.chown(path, above.st_uid, above.st_gid)


def built(name):
    """Give a path under .build that `make setup` makes, or skip the test."""
    path = ROOT / ".build" / name
    if not path.exists():
        pytest.skip(f"no .build/{name}: run make setup")
    return path


def systemds():
    (home,) = built("examples/installed").parent.glob("lib/python*/site-packages/systemds")
    return home


def needs_isolation():
    if not os.environ.get("JOBYARD_TESTS_ISOLATED"):
        pytest.skip(
            "no private network: this listens on all addresses, so run it under tests/clusters/isolated as root"
        )
