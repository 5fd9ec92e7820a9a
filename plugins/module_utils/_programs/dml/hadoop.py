"""What SystemDS gets of the site's Hadoop: its configuration, under a core-site.xml that says where paths lead."""

from __future__ import annotations

import glob
import os
import pwd
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from ..._job.errors import InvalidJob
from ..._job.types import DmlBlock
from ..._machine import hadoop_conf

_LOCAL = "file:///"
_TOKENS = "HADOOP_TOKEN_FILE_LOCATION"
_HOMES = ("HADOOP_COMMON_HOME", "HADOOP_HOME", "HADOOP_YARN_HOME")

_WITHOUT_THE_SITES_JARS = {
    # With a codec that it lacks, such as LZO, SystemDS would read no text file. It finds Hadoop's own by itself.
    "io.compression.codecs": "org.apache.hadoop.io.compress.DefaultCodec",
    # A parfor would ask YARN for the cluster's size, with a client that SystemDS has only in part.
    "mapreduce.framework.name": "local",
}


def class_path(settings: DmlBlock, environment: Mapping[str, str], own_folder: Path) -> list[str]:
    """What SystemDS needs besides its own jars. `own_folder` is written here."""
    users = environment.get("CLASSPATH", "").split(os.pathsep)
    return [*_configuration(settings, environment, own_folder), *_codec_jars(environment), *filter(None, users)]


def user_variables(settings: DmlBlock, environment: Mapping[str, str]) -> dict[str, str]:
    """Under Kerberos, a client with a token acts as the token's owner, but looks for the home of its own account.

    A container may have the NodeManager's account, and then only USER names the owner. The name reaches no server.
    """
    folder, user = hadoop_conf.folder_in(environment), environment.get("USER")
    if not (settings.get("filesystem") == "hdfs" and environment.get(_TOKENS) and folder and user):
        return {}
    authentication = hadoop_conf.properties(environment, folder / "core-site.xml").get("hadoop.security.authentication")
    if (authentication or "").lower() != "kerberos" or _is_own_account(user):
        return {}
    return {"HADOOP_PROXY_USER": user}


def _is_own_account(user: str) -> bool:
    try:
        return pwd.getpwnam(user).pw_uid == os.getuid()
    except KeyError:
        return False


def _codec_jars(environment: Mapping[str, str]) -> list[str]:
    """The SystemDS from PyPI lacks this library, without which Hadoop's client cannot use a token."""
    homes = [environment[name] for name in _HOMES if environment.get(name)]
    folders = [Path(home, layout) for home in homes for layout in ("share/hadoop/common/lib", "lib")]
    return [jar for folder in folders for jar in glob.glob(f"{glob.escape(str(folder))}/commons-codec-*.jar")][:1]


def _configuration(settings: DmlBlock, environment: Mapping[str, str], own_folder: Path) -> list[str]:
    folder = hadoop_conf.folder_in(environment)
    core_site = folder / "core-site.xml" if folder else None
    site = hadoop_conf.properties(environment, core_site) if core_site else {}
    default = site.get("fs.defaultFS") or site.get("fs.default.name") or _LOCAL
    is_local = settings.get("filesystem") != "hdfs"
    if not is_local and default.startswith("file:"):
        cause = f"{core_site} names no HDFS in fs.defaultFS" if core_site else "HADOOP_CONF_DIR is not set"
        raise InvalidJob(f"dml.filesystem is hdfs, but {cause}. Set HADOOP_CONF_DIR in jobyard_env or setup.")
    if not core_site or not site:
        return []
    overrides = dict(_WITHOUT_THE_SITES_JARS)
    if is_local:
        overrides.update(_local_by_default(default))
    if environment.get(_TOKENS):
        # A reader of text files would ask for a new token, which only the holder of a ticket gets.
        overrides["mapreduce.job.credentials.binary"] = environment[_TOKENS]
    own_folder.mkdir(exist_ok=True)
    (own_folder / "core-site.xml").write_bytes(_document(overrides, core_site))
    return [str(own_folder), str(core_site.parent)]


def _local_by_default(site_default: str) -> dict[str, str]:
    if not site_default.startswith("hdfs:"):
        return {"fs.defaultFS": _LOCAL}
    # Hadoop takes the NameNode of hdfs:///PATH from fs.defaultFS, or else from the mount table called "default".
    return {
        "fs.defaultFS": _LOCAL,
        "fs.hdfs.impl": "org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme",
        "fs.viewfs.overload.scheme.target.hdfs.impl": "org.apache.hadoop.hdfs.DistributedFileSystem",
        "fs.viewfs.mounttable.default.linkFallback": site_default.rstrip("/") + "/",
    }


def _document(overrides: dict[str, str], core_site: Path) -> bytes:
    """The overrides come first and are final, since the site's own values may be final too."""
    root = ElementTree.Element("configuration")
    for name, value in overrides.items():
        entry = ElementTree.SubElement(root, "property")
        for tag, text in (("name", name), ("value", value), ("final", "true")):
            ElementTree.SubElement(entry, tag).text = text
    ElementTree.SubElement(root, hadoop_conf.INCLUDE, href=core_site.as_uri())
    return bytes(ElementTree.tostring(root))
