import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.batch.commands import Silence
from ansible_collections.jobyard.core.plugins.module_utils._backends.gridengine.dialect import GridEngineDialect


def test_a_failover_does_not_rename_the_cluster(tmp_path):
    def name(**variables):
        return GridEngineDialect({"env": {"SGE_ROOT": str(tmp_path), **variables}}).cluster_name()

    common = tmp_path / "default/common"
    common.mkdir(parents=True)
    (common / "act_qmaster").touch()
    with pytest.raises(Silence, match="names no host"):
        name()
    (common / "act_qmaster").write_text("head\n")
    assert name() == "head"
    (common / "shadow_masters").write_text("# The primary comes first.\nhead\nspare\n")
    (common / "act_qmaster").write_text("spare\n")
    assert (name(), name(SGE_CLUSTER_NAME="given")) == ("head", "given")
    (common / "cluster_name").write_text("p6444\n")
    assert name() == "p6444"
