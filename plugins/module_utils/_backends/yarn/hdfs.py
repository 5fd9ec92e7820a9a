"""HDFS, over WebHDFS. Every file is written once and whole, since a stock cluster may refuse any append."""

from __future__ import annotations

import contextlib
import os
import posixpath
import socket
from typing import Any, Callable
from urllib.parse import quote, urlsplit

from ..._job.errors import Unreachable
from ..._job.typed import TypedDict
from .web import Body, Denied, Opener, Service, Silence, Standby

_DRAFT = ".draft-"
# A DataNode answers 403 to every IOException. Only these would come again.
_LASTING = ("AccessControl", "Authorization", "Security", "InvalidToken", "FileNotFound")
_OTHERS_MAY_WRITE, _STICKY = 0o022, 0o1000


class FileStatus(TypedDict):
    type: str
    length: int
    modificationTime: int
    permission: str


class Hdfs:
    def __init__(
        self,
        addresses: list[str],
        opener: Opener,
        identity: dict[str, str],
        tries: int = 1,
        token_for_transfers: Callable[[Hdfs], str] | None = None,
    ) -> None:
        """`tries` is how many DataNodes are asked for one transfer."""
        self._service = Service("HDFS", addresses, opener, identity)
        self._tries = tries
        self._token_for_transfers = token_for_transfers
        self._failed_nodes: frozenset[str] = frozenset()

    def configuration(self) -> dict[str, str]:
        return self._service.on_active(self._service.configuration)

    def home(self) -> str:
        return str(self._ask("GET", "/", "GETHOMEDIRECTORY", "Path"))

    def delegation_token(self, **options: str) -> str:
        token = self._ask("GET", "/", "GETDELEGATIONTOKEN", "Token", kind="HDFS_DELEGATION_TOKEN", **options)
        if not token:
            raise Denied("HDFS gives no delegation token. If the cluster has no Kerberos, set yarn.auth to simple.")
        return str(token["urlString"])

    def cancel_token(self, token: str) -> None:
        def cancel(address: str) -> None:
            self._service.exchange("PUT", self._url(address, "/", "CANCELDELEGATIONTOKEN", {"token": token}))

        with contextlib.suppress(Unreachable):  # It expires in a day anyway.
            self._service.on_active(cancel)

    def nearest(self, path: str) -> tuple[str, FileStatus]:
        """The path, or else the first folder above it that exists."""
        status = self.status(path)
        if status is None and path == "/":
            raise Denied("HDFS has no root folder. Check that yarn.webhdfs leads to a NameNode.")
        return (path, status) if status else self.nearest(posixpath.dirname(path))

    def make_private_folder(self, path: str) -> None:
        """New folders above it get its mode too, and in a place such as /tmp would shut out the rest of a team."""
        parent = posixpath.dirname(path)
        existing, status = self.nearest(parent)
        mode = int(status["permission"], 8)
        if existing != parent and mode & _OTHERS_MAY_WRITE:
            self._ask("PUT", parent, "MKDIRS", "boolean", permission=f"{mode | _STICKY:o}")
        self._ask("PUT", path, "MKDIRS", "boolean", permission=700)

    def listing(self, path: str) -> dict[str, FileStatus]:
        """The status of each file in a folder, by name. A missing folder is empty."""
        found = self._if_there(path, "LISTSTATUS", "FileStatuses")
        statuses = found["FileStatus"] if found else []
        return {each["pathSuffix"]: each for each in statuses if not each["pathSuffix"].startswith(_DRAFT)}

    def status(self, path: str) -> FileStatus | None:
        status: FileStatus | None = self._if_there(path, "GETFILESTATUS", "FileStatus")
        return status

    def read(self, path: str, offset: int = 0, length: int | None = None) -> bytes:
        chunks: list[bytes] = []
        self.download(path, chunks.append, offset, length)
        return b"".join(chunks)

    def download(
        self, path: str, receive: Callable[[bytes], object], offset: int = 0, length: int | None = None
    ) -> None:
        received = 0

        def count(chunk: bytes) -> None:
            nonlocal received
            receive(chunk)
            received += len(chunk)

        def get_the_rest() -> None:
            span = {"offset": offset + received, **({} if length is None else {"length": length - received})}
            self._transfer("GET", path, "OPEN", None, count, **span)

        self._on_some_node(get_the_rest)

    def write(self, path: str, body: Body) -> bool:
        """Create a file unless it exists. A rename never replaces a file, so one of any rivals gets True."""
        drafts = []

        def put() -> None:
            # A new name for each try, since a DataNode that was given up may yet finish.
            drafts.append(posixpath.join(posixpath.dirname(path), _DRAFT + os.urandom(8).hex()))
            self._transfer("PUT", drafts[-1], "CREATE", body, len, permission=600)

        self._on_some_node(put)
        is_first = bool(self._ask("PUT", drafts[-1], "RENAME", "boolean", destination=path))
        for draft in drafts[:-1] if is_first else drafts:
            with contextlib.suppress(Silence):
                self.delete(draft)
        return is_first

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

    def _if_there(self, path: str, operation: str, key: str) -> Any:
        try:
            return self._ask("GET", path, operation, key)
        except Denied as denial:
            if not denial.is_missing_file:
                raise
            return None

    def _on_some_node(self, transfer: Callable[[], None]) -> None:
        for _ in range(self._tries - 1):
            with contextlib.suppress(_NodeFailure):
                return transfer()
        return transfer()

    def _transfer(
        self, method: str, path: str, operation: str, body: Body, receive: Callable[[bytes], object], **options: object
    ) -> None:
        if self._token_for_transfers:
            options["delegation"] = self._token_for_transfers(self)
        location = self._locate(method, path, operation, options)
        try:
            self._service.exchange(method, location, body, receive)
        except (Silence, Denied) as error:
            if isinstance(error, Denied) and (error.is_over_quota or error.java_class.startswith(_LASTING)):
                raise
            node = urlsplit(location)  # The rest of the address may hold a token.
            # The NameNode goes on choosing a DataNode for a while after its death, and knows it by its IP address.
            with contextlib.suppress(OSError):
                self._failed_nodes |= {socket.gethostbyname(node.hostname or "")}
            raise _NodeFailure(f"The HDFS DataNode {node.netloc} has failed ({str(error).rstrip('.')}).") from None

    def _locate(self, method: str, path: str, operation: str, options: dict[str, object]) -> str:
        """Where on a DataNode the transfer is to go."""
        excluded = {"excludedatanodes": ",".join(sorted(self._failed_nodes))} if self._failed_nodes else {}

        def locate(address: str) -> str:
            url = self._url(address, path, operation, {**options, **excluded, "noredirect": "true"})
            try:
                location = self._service.json(method, url).get("Location")
            except Standby as redirect:  # Before 2.8, Hadoop knows no `noredirect`.
                location = "namenoderpcaddress=" in redirect.location and redirect.location
            if not location:
                raise Standby
            return str(location)

        try:
            return self._service.on_active(locate)
        except Denied as denial:
            if denial.java_class != "IOException":  # That is its word for having no DataNode to offer.
                raise
            if not excluded:
                raise Silence(str(denial)) from None
        self._failed_nodes = frozenset()
        return self._locate(method, path, operation, options)


class _NodeFailure(Silence):
    """Another DataNode may do better."""
