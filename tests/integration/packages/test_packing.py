"""A build that is unpacked elsewhere. tests/integration/yarn has YARN do that."""

import shutil
import subprocess
import tarfile
from pathlib import Path

from ansible_collections.jobyard.core.plugins.module_utils._environments.packages.packing import pack


def test_a_python_that_lies_in_the_build_moves_with_it(site, tmp_path):
    """A copy of Debian's stands in for one that uv has downloaded."""
    build, moved, python = tmp_path / "build", tmp_path / "moved", Path("/usr/bin/python3").resolve()
    left_out = shutil.ignore_patterns("test", "__pycache__", "config-*")
    shutil.copytree(f"/usr/lib/{python.name}", build / "python/lib" / python.name, ignore=left_out)
    (build / "python/bin").mkdir()
    own = shutil.copy(python, build / "python/bin")
    subprocess.run(["uv", "venv", "--quiet", "--relocatable", "--python", own, build / "env"], check=True)
    with open(tmp_path / "packed", "wb") as file:
        pack(build, file)
    shutil.rmtree(build)
    with tarfile.open(tmp_path / "packed") as archive:
        archive.extractall(moved, filter="data")
    said = subprocess.check_output([moved / "env/bin/python", "-c", "import sys; print(sys.prefix, sys.base_prefix)"])
    assert said.decode().split() == [str(moved / "env"), str(moved / "python")]
