"""Talking to one of Hadoop's web services, of which only one of several addresses is active at a time."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from http.client import HTTPException
from typing import IO, Any, Callable, Dict, NoReturn, TypeVar, Union
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit

from ..._job.errors import Unreachable

_T = TypeVar("_T")
Body = Union[bytes, IO[bytes], None]
# Takes a method, URL, body and headers. It raises HTTPError for all but success.
Opener = Callable[[str, str, Body, "dict[str, str]"], IO[bytes]]
_PASSING = ("StandbyException", "ObserverRetryOnActiveException", "RetriableException", "SafeModeException")


class Silence(Unreachable):
    """There was no usable answer. The request may have had its effect."""


class Standby(Silence):
    def __init__(self, location: str = "") -> None:
        super().__init__("it is a standby, or not the service that was expected")
        self.location = location  # Where it has redirected the request to.


class Denied(Unreachable):
    """The service understood the request, and turned it down."""

    def __init__(self, message: str, java_class: str = "") -> None:
        super().__init__(message)
        self.java_class = java_class
        self.is_missing_file = java_class == "FileNotFoundException"
        self.is_over_quota = bool(re.search(r"QuotaExceeded| quota .* is exceeded", f"{java_class} {message}"))


class _Fields(Dict[str, Any]):
    """An object in a service's JSON. A gateway may answer in its place, and with success."""

    def __missing__(self, key: str) -> NoReturn:
        raise Silence(f'An answer of Hadoop lacks "{key}". Check that the addresses are those of its own services.')


class Service:
    def __init__(self, title: str, addresses: list[str], opener: Opener, identity: dict[str, str]) -> None:
        """`identity` holds the query parameters that say who asks."""
        self._title = title
        self._addresses = list(addresses)
        self._opener = opener
        self._identity = identity

    def on_active(self, action: Callable[[str], _T]) -> _T:
        troubles = []
        for address in self._addresses:  # Threads share the list, so it is replaced and never changed.
            try:
                return action(address)
            except Silence as silence:
                troubles.append(f"{address}: {silence}")
                self._addresses = [*(each for each in self._addresses if each != address), address]
        raise Silence(f"{self._title} does not answer ({'; '.join(troubles)}).")

    def url(self, base: str, **query: object) -> str:
        return f"{base}?{urlencode({**self._identity, **query})}"

    def configuration(self, address: str) -> dict[str, str]:
        answer = self.json("GET", self.url(f"{address}/conf", format="json"))
        if "properties" not in answer:
            raise Standby
        return {each["key"]: each["value"] for each in answer["properties"]}

    def json(self, method: str, url: str, content: Mapping[str, object] | None = None) -> dict[str, Any]:
        chunks: list[bytes] = []
        body = json.dumps(content).encode() if content else None
        self.exchange(method, url, body, chunks.append, "application/json")
        try:
            return _Fields(json.loads(b"".join(chunks) or b"{}", object_hook=_Fields))
        except (ValueError, TypeError):  # A standby that knows of no active peer answers in prose.
            raise Standby from None

    def exchange(
        self,
        method: str,
        url: str,
        body: Body = None,
        receive: Callable[[bytes], object] = len,
        content_type: str = "application/octet-stream",
    ) -> None:
        for chunk in self._answer(method, url, body, content_type):
            receive(chunk)  # Its errors are not the service's.

    def _answer(self, method: str, url: str, body: Body, content_type: str) -> Iterator[bytes]:
        headers = {"Accept": content_type, "Content-Type": content_type}
        if body is not None and not isinstance(body, bytes):
            body.seek(0)
            headers["Content-Length"] = str(os.fstat(body.fileno()).st_size)
        try:
            with contextlib.closing(self._opener(method, url, body, headers)) as response:
                yield from iter(lambda: response.read(1 << 20), b"")
                if getattr(response, "length", 0):
                    raise Silence("its answer was cut short")
        except HTTPError as error:
            raise self._failure(error) from None
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            raise Silence(getattr(cause, "strerror", None) or str(cause) or type(cause).__name__) from None

    def _failure(self, error: HTTPError) -> Unreachable:
        if 300 <= error.code < 400:
            return Standby(error.headers.get("Location", ""))
        java_class, message = _java_exception(error)
        if error.code >= 500 or java_class in _PASSING:
            return Silence(message)
        if error.code == 401:
            message += ". If the cluster uses Kerberos, set yarn.auth to kerberos and run kinit on the target"
        if error.code == 405:
            message += (
                ". The site has to allow POST and PUT, on Dataproc in yarn.resourcemanager.webapp.methods-allowed"
            )
        if error.code == 404 and not java_class:
            message += f". Check that {urlsplit(error.filename).netloc} is its web address"
        return Denied(f"{self._title} says: {message}.", java_class)


def _java_exception(error: HTTPError) -> tuple[str, str]:
    said = ""
    with contextlib.suppress(OSError, HTTPException, ValueError, LookupError, TypeError, AttributeError):
        said = error.read().decode()
        remote = json.loads(said)["RemoteException"]
        # A NameNode wraps whatever keeps it from checking a token, such as that it is still starting.
        wrapped = re.match(r"Failed to obtain user group information: [\w.$]*[.$](\w+):", remote["message"])
        return wrapped[1] if wrapped else remote["exception"], gist(remote["message"])
    is_prose = said.lstrip()[:1].isalpha()  # And no page.
    return "", gist(said) if is_prose else f"{error.code} {error.reason}"


def gist(java_message: str) -> str:
    """The message of a trace's deepest cause, without class names and frames. YARN may have cut off its top."""
    cause = java_message.rpartition("\nCaused by: ")[2].partition("\n\tat ")[0]
    words = re.sub(r"\b(?:[a-z0-9]+\.)+[\w$]*(?:Exception|Error|InvalidToken)(?:\([\w.$]+\))?: ", "", cause)
    return " ".join(words.split())[:1000].rstrip(". ")
