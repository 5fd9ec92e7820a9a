import pytest
from support.cluster import started
from support.guarded import Site


@pytest.fixture
def site(tmp_path):
    """Each test has a cluster of its own, since it counts the failed logins in sshd's log."""
    tmp_path.chmod(0o755)
    with started("guarded", tmp_path / "site") as cluster, Site(cluster, tmp_path) as site:
        yield site
