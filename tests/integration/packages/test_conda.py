"""environment.yml, with the real micromamba and a channel that the test makes."""

import hashlib
import io
import json
import os
import shutil
import tarfile

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._machine import disk

pytestmark = pytest.mark.skipif(not shutil.which("micromamba"), reason="micromamba is not installed")


def publish(channel, *versions):
    """A package `tool`, whose command prints its version and what its activation script has set."""
    (channel / "noarch").mkdir(parents=True, exist_ok=True)
    listed = {}
    for version in versions:
        entry = {"name": "tool", "version": version, "build": "0", "build_number": 0, "depends": []}
        entry |= {"noarch": "generic", "subdir": "noarch"}
        files = {"bin/tool": f"#!/bin/sh\necho {version} $ACTIVE\n", "etc/conda/activate.d/tool.sh": "export ACTIVE=on"}
        files |= {"info/files": "\n".join(files), "info/index.json": json.dumps(entry)}
        path = channel / f"noarch/tool-{version}-0.tar.bz2"
        with tarfile.open(path, "w:bz2") as archive:
            for name, text in files.items():
                member = tarfile.TarInfo(name)
                member.size, member.mode = len(text), 0o755
                archive.addfile(member, io.BytesIO(text.encode()))
        listed[path.name] = {
            **entry,
            "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
            "size": path.stat().st_size,
        }
    (channel / "noarch/repodata.json").write_text(json.dumps({"packages": listed}))


@pytest.fixture
def channel(site, tmp_path):
    publish(tmp_path / "channel", "1.0")
    variables = "variables: {GREETING: 'a $b; c', RATE: 1.10}"
    site.write(environment_yml=f"name: x\nchannels: [file://{tmp_path}/channel]\ndependencies: [tool]\n{variables}\n")
    return tmp_path / "channel"


def test_a_conda_environment_is_activated_and_keeps_its_versions_for_the_job_dir(site, channel):
    job = {"packages": "environment.yml", "run": 'tool; echo "$GREETING" $RATE; exit 1'}
    assert site.run(**job)["environment"]["packages"]["conda"] == {"tool": "1.0"}
    assert site.heard.output.startswith("1.0 on\na $b; c 1.10\n")
    publish(channel, "1.0", "2.0")
    disk.delete(site.target.home() / "environments")
    assert site.run(**job)["environment"]["packages"]["conda"] == {"tool": "1.0"}


def test_the_controller_sends_its_micromamba(site, channel):
    folders = [each for each in os.environ["PATH"].split(":") if not shutil.which("micromamba", path=each)]
    site.variables["jobyard_env"]["PATH"] = ":".join(folders)
    assert site.output(packages="environment.yml", run=["tool"]) == "1.0 on\n"
    assert "Copying micromamba" in site.progress


def test_a_failed_solve_shows_micromambas_words(site, channel):
    site.write(environment_yml=f"channels: [file://{channel}]\ndependencies: [tool=7]\n")
    with pytest.raises(InvalidJob, match=r"(?s)micromamba could not install them:.*tool ?=7"):
        site.run(packages="environment.yml")
