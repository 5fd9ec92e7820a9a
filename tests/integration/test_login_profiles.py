import subprocess

import pytest
from support.cluster import started
from support.modules import SYSTEMS, write_profile

ASK = 'module load tool && tool && echo "$TOOL $SCRATCH ${LMOD_VERSION:+lmod}${MODULES_CMD:+modules}"'


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_test_hosts_login_shell_loads_a_module(tmp_path, system):
    with started("ssh", tmp_path / "ssh", HOSTS="1") as ssh:
        write_profile(ssh.home("node01"), system)
        argv = ["ssh", "-F", ssh.path / "ssh_config", "127.0.0.2", f"bash -l -c '{ASK}'"]
        result = subprocess.run(argv, capture_output=True, text=True)
    assert result.stdout == f"tool ran\nloaded {ssh.home('node01')}/scratch {system}\n", result.stderr
