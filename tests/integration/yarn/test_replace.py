import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from support.target import until


def test_what_yarn_refuses_cancels_nothing(edge):
    edge.submit(run=until("never"))
    refusals = {"unknown queue": {"yarn": {"queue": "nowhere"}}, "resources.memory": {"resources": {"memory": "9T"}}}
    for words, fields in refusals.items():
        with pytest.raises(InvalidJob, match=words):
            edge.submit(run="true", if_active="replace", **fields)
    assert not edge.stored().is_cancelled()
    assert edge.submit(run="true", if_active="replace", yarn={"queue": "default"})["changed"]
    assert edge.record(1)["state"] == "cancelled"
