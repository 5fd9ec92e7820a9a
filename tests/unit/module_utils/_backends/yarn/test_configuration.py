import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.block import BLOCK
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.configuration import Configuration
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob

RM = "yarn.resourcemanager"
LCE = "yarn.nodemanager.linux-container-executor"


def configuration(**properties):
    return Configuration({"fs.defaultFS": "hdfs://localhost:9000", **properties}, "rm.example.org")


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


def test_a_clients_files_leave_out_the_defaults():
    site = Configuration({"fs.defaultFS": "hdfs://nn", f"{RM}.hostname": "rm"})
    assert (site.resource_managers(), site.schedulers()) == (["http://rm:8088"], [("rm", 8030)])
    assert (site.name_nodes(), site.memory_unit(), site.has_kerberos()) == (["http://nn:9870"], 1024, False)


def test_pairs_of_managers_and_name_nodes_over_https():
    site = Configuration(
        {
            "fs.defaultFS": "hdfs://lake",
            "dfs.nameservices": "pond,lake",
            "dfs.ha.namenodes.lake": "a, b",
            "dfs.namenode.rpc-address.lake.a": "nn-a:8020",
            "dfs.namenode.rpc-address.lake.b": "nn-b:8020",
            "dfs.namenode.https-address.lake.a": "0.0.0.0:50470",
            "dfs.http.policy": "HTTPS_ONLY",
            "yarn.http.policy": "HTTPS_ONLY",
            f"{RM}.ha.enabled": "true",
            f"{RM}.ha.rm-ids": "x,y",
            f"{RM}.hostname.x": "rm-x",
            f"{RM}.hostname.y": "rm-y",
            f"{RM}.webapp.https.address.y": "web-y:443",
        }
    )
    assert site.name_nodes() == ["https://nn-a:50470", "https://nn-b:9871"]
    assert site.resource_managers() == ["https://rm-x:8090", "https://web-y:443"]


@pytest.mark.parametrize(
    ("properties", "account"),
    [
        ({}, "nobody"),
        ({f"{LCE}.nonsecure-mode.local-user": "batch"}, "batch"),
        ({f"{LCE}.nonsecure-mode.limit-users": "false"}, "me"),
        ({"hadoop.security.authentication": "kerberos"}, "me"),
    ],
)
def test_the_account_under_the_linux_executor(properties, account):
    assert configuration(**properties).account_under_linux_executor("me") == account


def test_another_file_system_is_refused():
    with pytest.raises(InvalidJob, match="defaultFS is s3a://lake"):
        configuration(**{"fs.defaultFS": "s3a://lake"}).file_system()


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
