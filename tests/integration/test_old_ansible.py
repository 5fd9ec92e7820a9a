"""A release of ansible-core that is too old gets one sentence."""

import pytest
from support.cluster import ROOT

TASK = [{"hosts": "localhost", "gather_facts": False, "tasks": [{"jobyard.core.job_info": {}}]}]


@pytest.mark.parametrize("way", ["command", "playbook", "module"])
def test_an_older_release_is_named(local_user, tmp_path, way):
    user = local_user
    (tmp_path / "sitecustomize.py").write_text("import ansible.release\nansible.release.__version__ = '2.15.13'\n")
    old = {"PYTHONPATH": str(tmp_path), "ANSIBLE_COLLECTIONS_PATH": str(ROOT / "collections")}
    if way == "command":
        result = user.jobyard("list", exits=2, **old)
    elif way == "playbook":
        result = user.call("ansible-playbook", ROOT / "run_job.yml", "-e", "job_file=job.yml", exits=1, **old)
    else:
        result = user.play(TASK, exits=1, **old)
    assert result.stderr.endswith("jobyard needs ansible-core 2.16 or later, and this is 2.15.13.\n")
