"""Answers that the test cluster does not give: an older release's, an observer's, and a download cut short."""

import io
import json
from urllib.error import HTTPError
from urllib.parse import parse_qs, urlsplit

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.hdfs import Hdfs
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.web import Denied, Silence, gist

NODE = "http://127.0.0.9:9864/webhdfs/v1/a?namenoderpcaddress=nn"
LOCATED = json.dumps({"Location": NODE}).encode()


def error(code, java_class="", message="why", **headers):
    body = json.dumps({"RemoteException": {"exception": java_class, "message": message}}).encode()
    return HTTPError("http://a", code, "", headers, io.BytesIO(body))


def answering(*answers, addresses=("http://nn",)):
    left, asked = list(answers), []

    def opener(method, url, body, headers):
        asked.append(parse_qs(urlsplit(url).query))
        answer = left.pop(0)
        if isinstance(answer, Exception):
            raise answer
        return io.BytesIO(answer) if isinstance(answer, bytes) else answer

    return Hdfs(list(addresses), opener, {}, tries=3), asked


def test_a_release_without_noredirect_is_followed_and_a_login_page_is_not():
    assert answering(error(307, Location=NODE), b"data")[0].read("/a") == b"data"
    with pytest.raises(Silence, match="not the service"):
        answering(error(302, Location="https://login"))[0].read("/a")


def test_an_observer_is_passed_over():
    hdfs, _ = answering(
        error(403, "ObserverRetryOnActiveException"), LOCATED, b"data", addresses=["http://a", "http://b"]
    )
    assert hdfs.read("/a") == b"data"


def test_a_download_goes_on_elsewhere_from_where_it_was_cut():
    cut = io.BytesIO(b"da")
    cut.length = 2
    hdfs, asked = answering(LOCATED, cut, LOCATED, b"ta")
    assert hdfs.read("/a", 10, 4) == b"data"
    assert asked[2].items() >= {"offset": ["12"], "length": ["2"], "excludedatanodes": ["127.0.0.9"]}.items()


def test_the_only_data_node_is_tried_again():
    hdfs, asked = answering(LOCATED, error(403, "IOException"), error(403, "IOException"), LOCATED, b"data")
    assert (hdfs.read("/a"), "excludedatanodes" in asked[3]) == (b"data", False)


@pytest.mark.parametrize("java_class", ["AccessControlException", "DSQuotaExceededException", "InvalidToken"])
def test_what_every_data_node_would_refuse_is_not_repeated(java_class):
    with pytest.raises(Denied):
        answering(LOCATED, error(403, java_class))[0].write("/a", b"data")


def test_a_name_node_that_cannot_check_a_token_yet_is_not_refusing_it():
    prefix = "Failed to obtain user group information: org.apache.hadoop"
    starting = error(403, "SecurityException", f"{prefix}.ipc.RetriableException: Namenode is in startup mode")
    with pytest.raises(Silence, match="startup mode"):
        answering(starting)[0].listing("/a")
    with pytest.raises(Denied, match="expired"):
        answering(error(403, "SecurityException", f"{prefix}.SecretManager$InvalidToken: expired"))[0].listing("/a")


def test_a_path_that_speaks_of_a_quota_is_not_over_one():
    failure = error(403, "IOException", "File /quota-model could only be written to 0 of the 1 minReplication nodes")
    assert answering(LOCATED, failure, LOCATED, b"", b'{"boolean": true}', b'{"boolean": true}')[0].write("/a", b"data")


def test_a_full_disk_here_is_not_blamed_on_a_data_node():
    with open("/dev/full", "wb", buffering=0) as full, pytest.raises(OSError, match="No space"):
        answering(LOCATED, b"data")[0].download("/a", full.write)


def test_the_gist_of_a_trace_is_its_deepest_cause():
    trace = (
        "ad.java:12)\nCaused by: java.io.IOException: Download failed\n\tat a.B(B.java:1)\nCaused by: "
        "org.apache.hadoop.ipc.RemoteException(org.apache.hadoop.security.AccessControlException): Permission denied"
        "\n\tat a.C(C.java:2)\n\t... 3 more"
    )
    assert gist(trace) == "Permission denied"
