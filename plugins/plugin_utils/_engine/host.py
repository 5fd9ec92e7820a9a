"""One host of the inventory, and the requests that the engine sends it."""

from __future__ import annotations

import socket
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Protocol, cast

from ...module_utils._job.errors import ConnectionLost, NoConnection, error_of_kind
from ...module_utils._job.messages import Archive, Operation, Reply, ReplyT, Request, RequestT
from ...module_utils._job.types import Site
from .site import check_for_submit, site_of


class Link(Protocol):
    is_caller: bool
    has_become: bool
    environment_names: list[str]

    def request(
        self, message: Request, deadline: float | None = None, raise_if_abandoned: Callable[[], None] | None = None
    ) -> Reply: ...

    def converse(self, message: Request, peer: socket.socket) -> Reply: ...

    def separate(self) -> Link | None:
        """A link with a login of its own, where the connection has logins."""

    def close(self) -> None: ...


class Variables(Protocol):
    @property
    def names(self) -> list[str]: ...

    def get(self, name: str) -> Any:
        """The templated value, or None."""

    def check_numbers(self) -> None:
        """Refuse a number that Ansible has not read as it was typed."""


class Host:
    def __init__(
        self, name: str, variables: Variables, link_to: Callable[[str | None], Link], backend: str | None = None
    ) -> None:
        """`link_to` takes the store's path. A module for one back end names that, whatever the inventory says."""
        self.name = name
        self.variables = variables
        self.silence: NoConnection | None = None  # Why it has not answered the last request.
        self._link_to = link_to
        self._backend = backend
        self._is_checked = False

    @property
    def address(self) -> str:
        return str(self.variables.get("jobyard_address") or self.variables.get("ansible_host") or self.name)

    @cached_property
    def link(self) -> Link:
        return self._link_to(self._inventory_site.get("home"))

    @cached_property
    def site(self) -> Site:
        site = self._inventory_site.copy()
        if self._backend:
            site["backend"] = self._backend
        if site["login_shell"] and not self.link.is_caller:
            site["login"] = {"outranked_by": self.link.environment_names, "has_become": self.link.has_become}
        return site

    @cached_property
    def _inventory_site(self) -> Site:
        return site_of(self.name, self.variables.get)

    def check_for_submit(self) -> None:
        if not self._is_checked:
            check_for_submit(self.name, self.variables.names, self.variables.get)
            self.variables.check_numbers()
            self._is_checked = True

    def ask(
        self,
        operation: Operation[RequestT, ReplyT],
        request: RequestT,
        deadline: float | None = None,
        is_check: bool = False,
        raise_if_abandoned: Callable[[], None] | None = None,
    ) -> ReplyT:
        """Until the request has been sent in full, `raise_if_abandoned` can withdraw it by raising."""
        return cast(ReplyT, self._send(operation.name, request, deadline, is_check, raise_if_abandoned))

    def ask_each(
        self,
        operation: Operation[RequestT, ReplyT],
        each: Mapping[str, RequestT],
        deadline: float | None = None,
        is_check: bool = False,
        archives: dict[str, Archive] | None = None,
        raise_if_abandoned: Callable[[], None] | None = None,
    ) -> dict[str, ReplyT]:
        """Ask about many jobs in one request. A job's error is in its own reply."""
        reply = self._send(
            operation.name, {"each": each, "archives": archives or {}}, deadline, is_check, raise_if_abandoned
        )
        return cast(dict[str, ReplyT], reply["replies"])

    def ask_once(self, operation: Operation[RequestT, ReplyT], request: RequestT, link: Link | None = None) -> ReplyT:
        """For an operation that must not be repeated if its connection is lost."""
        return checked(cast(ReplyT, (link or self.link).request(self._addressed(operation.name, request, False))))

    def converse(self, operation: Operation[RequestT, ReplyT], request: RequestT, peer: socket.socket) -> ReplyT:
        """For an operation that exchanges bytes with `peer`. It is not repeated."""
        return checked(cast(ReplyT, self.link.converse(self._addressed(operation.name, request, False), peer)))

    def _addressed(self, operation: str, request: Request, is_check: bool) -> Request:
        site = self.site
        return {
            **request,
            "operation": operation,
            "check": is_check,
            "host": self.name,
            "site": site,
            "backend": site["backend"],
        }

    def _send(
        self,
        operation: str,
        request: Request,
        deadline: float | None,
        is_check: bool,
        raise_if_abandoned: Callable[[], None] | None,
    ) -> Reply:
        message = self._addressed(operation, request, is_check)
        try:
            try:
                reply = self.link.request(message, deadline, raise_if_abandoned)
            except ConnectionLost:
                reply = self.link.request(message, deadline, raise_if_abandoned)
        except NoConnection as error:
            self.silence = error
            raise
        self.silence = None
        return checked(reply)


def checked(reply: ReplyT) -> ReplyT:
    if "error" in reply:
        raise error_of_kind(**reply["error"])
    return reply
