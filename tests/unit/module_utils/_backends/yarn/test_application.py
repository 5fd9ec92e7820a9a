import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.application import Configuration
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.block import BLOCK
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob

RM = "yarn.resourcemanager"


def configuration(**properties):
    return Configuration({"fs.defaultFS": "hdfs://localhost:9000", **properties}, "https://rm.example.org:8090")


def test_a_scheduler_that_listens_everywhere_is_sought_at_the_web_host():
    site = configuration(**{f"{RM}.scheduler.address": "0.0.0.0:8030", f"{RM}.principal": "rm/_HOST@REALM"})
    assert site.schedulers() == [("rm.example.org", 8030)]
    assert site.token_renewer() == "rm/rm.example.org@REALM"


@pytest.mark.parametrize(
    ("properties", "service"),
    [
        ({}, "127.0.0.1:9000"),
        ({"fs.defaultFS": "hdfs://NN/", "hadoop.security.token.service.use_ip": "false"}, "nn:8020"),
        ({"fs.defaultFS": "hdfs://Lake", "dfs.nameservices": "pond, Lake"}, "ha-hdfs:Lake"),
    ],
)
def test_token_service(properties, service):
    assert configuration(**properties).token_service() == service


def test_another_file_system_is_refused():
    with pytest.raises(InvalidJob, match="defaultFS is s3a://lake"):
        configuration(**{"fs.defaultFS": "s3a://lake"})


@pytest.mark.parametrize(
    "typed", ["http://a:1,http://b:2", "http://a:1/, http://b:2/cluster ", ["http://a:1/ws/v1/cluster/", "http://b:2"]]
)
def test_addresses_as_people_paste_them(typed):
    assert BLOCK.kind.check({"resource_managers": typed}) == {"resource_managers": ["http://a:1", "http://b:2"]}


@pytest.mark.parametrize("typed", ["a:8088", "hdfs://a:8020", "http://a:x", "http://me:secret@a"])
def test_what_is_no_web_address_is_refused(typed):
    with pytest.raises(InvalidJob, match="webhdfs") as refusal:
        BLOCK.kind.check({"webhdfs": typed})
    assert "secret" not in str(refusal.value)
