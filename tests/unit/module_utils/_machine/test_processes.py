import os
import shutil
import subprocess

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes


@pytest.mark.parametrize(
    ("difference", "expected"),
    [
        ({}, True),
        ({"start_time": 1}, False),
        ({"boot_id": "before a restart"}, False),
        ({"boot_id": "another", "machine": "another login node"}, None),
        ({"pid_namespace": "a container"}, None),
    ],
)
def test_a_pid_alone_does_not_make_a_process_the_same(difference, expected):
    assert processes.is_alive(processes.identity(os.getpid()) | difference) is expected


def test_a_process_with_an_awkward_name_is_seen_until_it_is_a_zombie(tmp_path):
    (tmp_path / "a) Z (b").symlink_to(shutil.which("sh"))
    with subprocess.Popen([tmp_path / "a) Z (b", "-c", "read line"], stdin=subprocess.PIPE) as child:
        identity = processes.identity(child.pid)
        assert processes.is_alive(identity)
        assert child.pid in processes.descendants([os.getpid()])
        child.stdin.close()
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        assert processes.is_alive(identity) is False


def test_the_link_of_a_process_that_has_ended_is_empty():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        assert processes.link_of(process.pid, "exe") == os.path.realpath(shutil.which("cat"))
        process.stdin.close()
        # As a zombie it still has the link, which can no longer be read.
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        assert processes.link_of(process.pid, "exe") == ""
