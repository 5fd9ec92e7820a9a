"""The `yarn` block."""

from __future__ import annotations

from functools import partial
from typing import Any
from urllib.parse import urlsplit

from ..._job.kinds import TEXT, TEXT_OR_TEXTS, Block, Field, Kind, block, list_of, matching, one_of, text, whole_number
from . import extras


def _url(value: Any) -> str:
    url = text(value).strip().rstrip("/")
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or parts.query or " " in url:
        raise ValueError(f'"{url}" is not a web address. Write http://host:port or https://host:port.')
    if parts.username:
        raise ValueError("holds a user name, and perhaps a password. Use the keys user and auth instead.")
    for api in ("/webhdfs/v1", "/ws/v1/cluster", "/cluster"):  # As copied from a browser or from curl.
        url = url[: -len(api)] if parts.path.endswith(api) and url.endswith(api) else url
    return url


def _urls(value: Any) -> list[str]:
    return list(list_of(_URL).check(value.split(",") if isinstance(value, str) else value))


_URL = Kind(_url, "str")
_URLS = Kind(_urls, "list", schema=TEXT_OR_TEXTS)
_PLACES = "A path is in HDFS if it begins with C(hdfs:), on the target if it is absolute, and else beside the job file."
_OF_SITES = {
    "resource_managers": Field(
        _URLS, "The web addresses of all ResourceManagers. The default is from C(HADOOP_CONF_DIR)."
    ),
    "webhdfs": Field(_URLS, "The web addresses of all NameNodes. The default is from C(HADOOP_CONF_DIR)."),
    "user": Field(TEXT, "The Hadoop user under simple authentication. The default is the login name on the target."),
    "auth": Field(
        one_of("simple", "kerberos"), "V(kerberos) uses the target's ticket cache. The default is V(simple)."
    ),
    "queue": Field(TEXT, "The queue. The default is the cluster's choice."),
    "staging": Field(
        # WebHDFS mangles other characters in its redirects.
        matching(r"/[A-Za-z0-9_./@=-]*", "a plain path in HDFS: begin it with /, and use letters, digits and _./@=-"),
        "A folder in HDFS for code, records and logs. The default is C(.jobyard) in the user's home there.",
    ),
    "priority": Field(whole_number(0, 999_999_999), "The application's priority in its queue."),
    "node_label": Field(TEXT, "Run the application master and the containers on nodes with this label."),
}
_OF_JOBS = {
    key: Field(list_of(Kind(partial(extras.checked, key), "str")), f"{doc}, each as C(PATH) or C(PATH#NAME). {_PLACES}")
    for key, doc in (("archives", "Archives that YARN unpacks into JOB_DIR"), ("files", "Files for JOB_DIR"))
}
BLOCK = Block(
    block(**_OF_SITES, **_OF_JOBS),
    block(**_OF_SITES),
    "The Hadoop cluster, over C(jobyard_yarn). Only YARN reads the block.",
    fingerprint_keys=tuple(_OF_JOBS),
    shipped=extras.on_controller,
)
