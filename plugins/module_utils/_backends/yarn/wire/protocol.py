"""What an application master says to the ResourceManager (RM) and to NodeManagers.

Field numbers are those of Hadoop's yarn_protos.proto and yarn_service_protos.proto.
"""

from __future__ import annotations

import contextlib
import re
from typing import Callable, NamedTuple

from .protobuf import Message, encode
from .rpc import Connection, RpcError
from .tokens import Token, token_of

_RM_PROTOCOL = "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB"
_NM_PROTOCOL = "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB"
_GPU = "yarn.io/gpu"
_FINAL_STATUS = {"SUCCEEDED": 1, "FAILED": 2, "KILLED": 3}
_TYPE_ARCHIVE, _TYPE_FILE = 1, 2
_VISIBILITY_PRIVATE, _VISIBILITY_APPLICATION = 2, 3
_ABORTED, _UNKNOWN_EXIT = -100, -1000
_NOT_NOW = ("StandbyException", "RetriableException")
_NOT_KNOWN = ("ApplicationAttemptNotFoundException", "ApplicationNotFoundException", "InvalidToken")


class Superseded(Exception):
    """The RM no longer knows this attempt of the application, so its master must stop."""


class Demand(NamedTuple):
    memory_mb: int
    vcores: int
    gpus: int
    node_label: str | None


_NOTHING = Demand(0, 0, 0, None)


class Container(NamedTuple):
    id: str
    host: str
    port: int = 0
    encoded_id: bytes = b""
    encoded_token: bytes = b""


class Exit(NamedTuple):
    container_id: str
    code: int
    diagnostics: str


class Resource(NamedTuple):
    url: str
    size: int
    timestamp: int
    is_archive: bool = False
    is_cached: bool = False  # The node keeps it for the user's later applications.


class Scheduler:
    def __init__(self, addresses: list[tuple[str, int]], token: Token, host: str, timeout: float = 30) -> None:
        """`timeout` is about how long a call takes when no ResourceManager answers."""
        self._timeout = timeout / (len(addresses) + 1)
        self._addresses, self._token, self._host = list(addresses), token, host
        self._connection: Connection | None = None
        self._is_registered = False
        self._response_id = 0
        self._is_reply_owed = False
        self._has_changes = False
        self._demand, self._count = _NOTHING, 0
        # A container names its request only by priority, so each new demand takes the next one.
        self._priority = 0
        self._held: dict[str, Container] = {}
        self._started: set[str] = set()
        self._spoilt: list[Exit] = []
        self.most_memory_mb = 0  # Of a container in the application's queue, once the RM has said.
        self.to_be_preempted: frozenset[str] = frozenset()
        self._avoided: dict[str, bool] = {}
        self._releasing: dict[str, Container] = {}
        self._node_tokens: dict[tuple[str, int], Token] = {}

    def want(self, demand: Demand, count: int) -> None:
        """From the next heartbeat on, ask for `count` more containers, in place of any earlier ask."""
        if count and demand != self._demand:
            self._demand, self._priority, self._has_changes = demand, self._priority + 1, True
        self._has_changes |= count != self._count
        self._count = count

    def avoid(self, hosts: set[str]) -> None:
        """Have no further containers on these hosts, in place of any earlier ones."""
        avoided = {host: host in hosts for host in (*self._avoided, *hosts)}
        self._has_changes |= avoided != self._avoided
        self._avoided = avoided

    def release(self, container: Container) -> None:
        if container.id in self._held:
            self._releasing[container.id] = container
            self._has_changes = True

    def heartbeat(self) -> tuple[list[Container], list[Exit]]:
        """New containers, and the exits of those returned so far, each once. After an OSError, call again."""
        reply = self._on_active_rm(self._allocate)
        self._response_id = reply.number(2)
        for entry in reply.children(9):
            self._node_tokens[entry.child(1).text(1), entry.child(1).number(2)] = token_of(entry.child(2))
        if reply.blob(12):
            self._token = token_of(reply.child(12))
            self._disconnect()  # The RM sends the new token until it is used.
        notice = reply.child(8)
        marked = [*notice.child(1).children(1), *notice.child(2).children(2)]
        self.to_be_preempted = frozenset(_id_text(each.child(1)) for each in marked)
        granted, spoilt, self._spoilt = self._accept(reply.children(3)), self._spoilt, []
        return granted, [*spoilt, *self._exits(reply.children(4))]

    def finish(self, status: str, diagnostics: str) -> bool:
        """Call again until it is true: only then has the RM stored the result."""
        request = encode((1, diagnostics), (3, _FINAL_STATUS[status]))
        return bool(self._on_active_rm(lambda rm: rm.call("finishApplicationMaster", request)).number(1))

    def start(self, container: Container, command: str, resources: dict[str, Resource], tokens: bytes) -> None:
        """After an OSError, call again."""
        self._started.add(container.id)
        files = [(1, encode((1, name), (2, _local_resource(each)))) for name, each in resources.items()]
        context = encode(*files, (2, tokens or None), (5, command))
        request = encode((1, encode((1, context), (2, container.encoded_token))))
        try:
            _raise_failure(self._call_node(container, "startContainers", request).children(3))
        except RpcError as error:
            if error.java_class.endswith("NMNotYetReadyException"):
                raise OSError(str(error)) from None
            if not re.search("Attempt to relaunch|already is running", str(error)):  # Else a reply was lost.
                raise

    def stop(self, container: Container) -> None:
        _raise_failure(self._call_node(container, "stopContainers", encode((1, container.encoded_id))).children(2))

    def _allocate(self, rm: Connection) -> Message:
        changes = []
        if self._has_changes:  # A count is absolute, so repeating it would ask again for containers on their way.
            for priority in range(1, self._priority + 1):
                changes.append((1, _ask(priority, self._demand, self._count if priority == self._priority else 0)))
            changes += [(2, container.encoded_id) for container in self._releasing.values()]
            if self._avoided:
                changes.append(
                    (3, encode(*((1 if is_avoided else 2, host) for host, is_avoided in self._avoided.items())))
                )
        may_be_repeat, self._is_reply_owed = self._is_reply_owed, True
        try:
            reply = rm.call("allocate", encode(*changes, (4, self._response_id)))
        except RpcError as error:
            if error.java_class.startswith(("InvalidResource", "InvalidLabel")):
                self._count = 0
            raise
        self._is_reply_owed = False
        # The RM answers a repeated response id with its last reply, and ignores what else the request says.
        self._has_changes &= may_be_repeat
        return reply

    def _accept(self, granted: list[Message]) -> list[Container]:
        accepted = []
        for each in granted:
            node = each.child(2)
            container = Container(_id_text(each.child(1)), node.text(1), node.number(2), each.blob(1), each.blob(6))
            if self._count and each.child(5).number(1) == self._priority:
                self._count -= 1
                self._held[container.id] = container
                accepted.append(container)
            else:
                self._releasing[container.id] = container
            self._has_changes = True
        return accepted

    def _exits(self, statuses: list[Message]) -> list[Exit]:
        exits = []
        for status in statuses:
            container_id = _id_text(status.child(1))
            self._releasing.pop(container_id, None)  # Kept until now, since an RM that restarts forgets releases.
            self._started.discard(container_id)
            if self._held.pop(container_id, None):
                exits.append(Exit(container_id, status.number(4, _UNKNOWN_EXIT), status.text(3)))
        return exits

    def _on_active_rm(self, action: Callable[[Connection], Message]) -> Message:
        troubles = {}
        # A connection that was kept may only have gone stale, so its address gets a second try.
        for _ in range(len(self._addresses) + bool(self._connection)):
            address = self._addresses[0]
            try:
                self._connection = self._connection or Connection(address, _RM_PROTOCOL, self._token, self._timeout)
                return self._as_registered(self._connection, action)
            except (OSError, RpcError) as error:
                self._disconnect()
                if isinstance(error, RpcError) and error.java_class not in _NOT_NOW:
                    if error.java_class in _NOT_KNOWN or "doesn't exist in cache" in str(error):
                        raise Superseded(str(error)) from None
                    raise
                troubles[address] = f"{address[0]}:{address[1]}: {error}"
                self._addresses.append(self._addresses.pop(0))
        raise OSError(f"No ResourceManager is active ({'; '.join(troubles.values())}).")

    def _as_registered(self, rm: Connection, action: Callable[[Connection], Message]) -> Message:
        if self._is_registered:
            try:
                return action(rm)
            except RpcError as error:
                if error.java_class != "ApplicationMasterNotRegisteredException":
                    raise
        self._is_registered, self._response_id, self._is_reply_owed, self._has_changes = False, 0, False, True
        self._drop_unstarted()
        try:
            reply = rm.call("registerApplicationMaster", encode((1, self._host), (2, -1), (3, "")))
            self.most_memory_mb = reply.child(1).number(1)
        except RpcError as error:
            if "already registered" not in str(error):  # If it is, the first reply was lost.
                raise
        self._is_registered = True
        return action(rm)

    def _drop_unstarted(self) -> None:
        """A NodeManager starts no container that an earlier RM has granted."""
        for container_id in [each for each in self._held if each not in self._started and each not in self._releasing]:
            self._releasing[container_id] = self._held.pop(container_id)
            self._spoilt.append(Exit(container_id, _ABORTED, "The ResourceManager has restarted."))

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _call_node(self, container: Container, method: str, request: bytes) -> Message:
        address = (container.host, container.port)
        if address not in self._node_tokens:
            raise RpcError("InvalidToken", f"The ResourceManager sent no token for the node {container.host}.")
        with contextlib.closing(Connection(address, _NM_PROTOCOL, self._node_tokens[address], self._timeout)) as node:
            return node.call(method, request)


def _ask(priority: int, demand: Demand, count: int) -> bytes:
    # The RM would reject a bad demand even as it is withdrawn.
    memory_mb, vcores, gpus, node_label = demand if count else _NOTHING
    size = encode((1, memory_mb), (2, vcores), (3, encode((1, _GPU), (2, gpus)) if gpus else None))
    return encode((1, encode((1, priority))), (2, "*"), (3, size), (4, count), (6, node_label))


def _id_text(container_id: Message) -> str:
    attempt = container_id.child(2)
    application = attempt.child(1)
    epoch, number = divmod(container_id.number(3), 1 << 40)
    prefix = f"container_e{epoch:02}" if epoch else "container"
    return f"{prefix}_{application.number(2)}_{application.number(1):04}_{attempt.number(2):02}_{number:06}"


def _local_resource(resource: Resource) -> bytes:
    # urlsplit would cut a path at ? and #, and lower the case of a name service.
    parts = re.fullmatch(r"([^:/]+)://([^/]*?)(?::(\d+))?(/.*)", resource.url, re.DOTALL)
    if not parts:
        raise ValueError(f"{resource.url} is not of the form hdfs://host:port/path.")
    url = encode((1, parts[1]), (2, parts[2] or None), (3, int(parts[3] or -1)), (4, parts[4]))
    kind = _TYPE_ARCHIVE if resource.is_archive else _TYPE_FILE
    visibility = _VISIBILITY_PRIVATE if resource.is_cached else _VISIBILITY_APPLICATION
    return encode((1, url), (2, resource.size), (3, resource.timestamp), (4, kind), (5, visibility))


def _raise_failure(failures: list[Message]) -> None:
    if failures:
        exception = failures[0].child(2)
        raise RpcError(exception.text(3), exception.text(1))
