from pathlib import Path

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._machine import hadoop_conf


def write(path, body):
    path.write_text(f'<configuration xmlns:xi="http://www.w3.org/2001/XInclude">{body}</configuration>')
    return path


def entry(name, value, final="false"):
    return f"<property><name>{name}</name><value>{value}</value><final>{final}</final></property>"


@pytest.mark.parametrize(
    ("environment", "folder"),
    [
        ({"HADOOP_CONF_DIR": "/conf", "HADOOP_HOME": "/h"}, Path("/conf")),
        ({"HADOOP_CONF_DIR": "", "HADOOP_HOME": "/h"}, Path("/h/etc/hadoop")),
        ({}, None),
    ],
)
def test_the_folder_is_that_of_the_hadoop_command(environment, folder):
    assert hadoop_conf.folder_in(environment) == folder


def test_the_last_value_counts_unless_one_is_final(tmp_path):
    write(tmp_path / "more.xml", entry("a", "included") + entry("b", "kept", final="true"))
    optional = '<xi:include href="absent.xml"><xi:fallback/></xi:include>'
    first = write(tmp_path / "first.xml", f'{entry("a", "first")}<xi:include href="more.xml"/>{optional}')
    second = write(tmp_path / "second.xml", entry("b", "ignored") + '<property name="c" value="short"/>')
    found = hadoop_conf.properties({}, first, tmp_path / "absent.xml", second)
    assert found == {"a": "included", "b": "kept", "c": "short"}


@pytest.mark.parametrize(
    ("value", "expanded"),
    [
        ("${host}:8088", "rm.example:8088"),
        ("${env.EMPTY:-a} ${env.EMPTY-b}. ${env.UNSET-c}", "a . c"),
        ("${user.name} ${env.UNSET} ${x}", "${user.name} ${env.UNSET} ${x}"),
    ],
)
def test_references(tmp_path, value, expanded):
    file = write(tmp_path / "a.xml", entry("y", value) + entry("host", "rm.${env.DOMAIN}"))
    assert hadoop_conf.properties({"DOMAIN": "example", "EMPTY": ""}, file)["y"] == expanded


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("<property>", "a.xml cannot be read: mismatched tag"),
        ('<xi:include href="b.xml"/>', "b.xml cannot be read: No such file"),
        ('<xi:include href="a.xml"/>', "a.xml includes itself"),
    ],
)
def test_a_broken_file_is_named(tmp_path, body, cause):
    with pytest.raises(InvalidJob, match=cause):
        hadoop_conf.properties({}, write(tmp_path / "a.xml", body))
