"""HDFS, over WebHDFS."""

from __future__ import annotations

import contextlib
import os
import posixpath
from typing import Any, Callable
from urllib.parse import quote

from ..._job.typed import TypedDict
from .web import Body, Denied, Opener, Service, Silence, Standby


class FileStatus(TypedDict):
    length: int
    modificationTime: int


class Hdfs:
    def __init__(self, addresses: list[str], opener: Opener, identity: dict[str, str]) -> None:
        self._service = Service("HDFS", addresses, opener, identity)

    def home(self) -> str:
        return str(self._ask("GET", "/", "GETHOMEDIRECTORY", "Path"))

    def delegation_token(self, renewer: str, service: str) -> str:
        options = {"renewer": renewer, "service": service, "kind": "HDFS_DELEGATION_TOKEN"}
        token = self._ask("GET", "/", "GETDELEGATIONTOKEN", "Token", **options)
        if not token:
            raise Denied("HDFS gives no delegation token. If the cluster has no Kerberos, set yarn.auth to simple.")
        return str(token["urlString"])

    def make_private_folder(self, path: str) -> None:
        self._ask("PUT", path, "MKDIRS", "boolean", permission=700)

    def listing(self, path: str) -> dict[str, FileStatus]:
        """The status of each file in a folder, by name. A missing folder is empty."""
        try:
            statuses = self._ask("GET", path, "LISTSTATUS", "FileStatuses")["FileStatus"]
        except Denied as denial:
            if denial.java_class != "FileNotFoundException":
                raise
            return {}
        return {status["pathSuffix"] or posixpath.basename(path): status for status in statuses}

    def exists(self, path: str) -> bool:
        try:
            return bool(self._ask("GET", path, "GETFILESTATUS", "FileStatus"))
        except Denied as denial:
            if denial.java_class != "FileNotFoundException":
                raise
            return False

    def size(self, path: str) -> int | None:
        return next((int(status["length"]) for status in self.listing(path).values()), None)

    def read(self, path: str, **span: int) -> bytes:
        chunks: list[bytes] = []
        self.download(path, chunks.append, **span)
        return b"".join(chunks)

    def download(self, path: str, receive: Callable[[bytes], object], **span: int) -> None:
        self._transfer("GET", path, "OPEN", None, receive, **span)

    def write(self, path: str, body: Body) -> None:
        self._transfer("PUT", path, "CREATE", body, len, overwrite="true", permission=600)

    def append(self, path: str, data: bytes) -> None:
        self._transfer("POST", path, "APPEND", data, len)

    def write_once(self, path: str, body: Body) -> bool:
        """Create a file, whole, unless it exists. A rename never replaces a file, so one of any rivals gets True."""
        draft = posixpath.join(posixpath.dirname(path), f".draft-{os.urandom(8).hex()}")
        self.write(draft, body)
        if self._ask("PUT", draft, "RENAME", "boolean", destination=path):
            return True
        with contextlib.suppress(Silence):
            self.delete(draft)
        return False

    def delete(self, path: str) -> None:
        self._ask("DELETE", path, "DELETE", "boolean", recursive="true")

    def _url(self, address: str, path: str, operation: str, options: dict[str, object]) -> str:
        return self._service.url(f"{address}/webhdfs/v1{quote(path)}", op=operation, **options)

    def _ask(self, method: str, path: str, operation: str, key: str, **options: object) -> Any:
        def ask(address: str) -> Any:
            answer = self._service.json(method, self._url(address, path, operation, options))
            if key not in answer:
                raise Standby
            return answer[key]

        return self._service.on_active(ask)

    def _transfer(
        self, method: str, path: str, operation: str, body: Body, receive: Callable[[bytes], object], **options: object
    ) -> None:
        def locate(address: str) -> str:
            url = self._url(address, path, operation, {**options, "noredirect": "true"})
            location = self._service.json(method, url).get("Location")
            if not location:
                raise Standby
            return str(location)

        location = self._service.on_active(locate)
        try:
            self._service.exchange(method, location, body, receive)
        except Silence as silence:
            # The rest of the address may hold a token.
            raise Silence(f"The HDFS DataNode {location.split('/')[2]} does not answer ({silence}).") from None
