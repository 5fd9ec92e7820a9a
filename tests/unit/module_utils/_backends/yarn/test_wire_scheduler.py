import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.wire import protocol
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.wire.protobuf import Message, encode
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.wire.protocol import (
    Demand,
    Exit,
    Resource,
    Scheduler,
    Superseded,
)
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.wire.rpc import RpcError
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.wire.tokens import Token

RMS, NODE = [("rm1", 8030), ("rm2", 8030)], ("node", 8041)
SMALL, LARGE = Demand(512, 1, 0, None), Demand(1024, 2, 0, None)
MOST_MEMORY = 4096


def token(name):
    return Token(name.encode(), b"password", "kind", "")


def container_id(number):
    return encode((2, encode((1, encode((1, 7), (2, 1700))), (2, 1))), (3, number))


class Yarn:
    """An active and a standby ResourceManager, and a node. A fault is raised before a call's effect, or after it."""

    def __init__(self):
        self.active, self.granted = RMS[0], 0
        self.faults, self.connections, self.node_requests, self.node_reply = [], [], [], b""
        self.restart()

    def restart(self):
        self.response_id, self.last_reply = None, b""
        self.asks, self.released, self.updates = {}, [], []

    def grant(self):
        for priority, ask in self.asks.items():
            for _ in range(ask.number(4)):
                self.granted += 1
                node = encode((1, NODE[0]), (2, NODE[1]))
                fields = [(2, node), (4, ask.blob(3)), (5, encode((1, priority))), (6, b"ticket")]
                self.updates.append((3, encode((1, container_id(self.granted)), *fields)))
                self.updates.append((9, encode((1, node), (2, encode(*enumerate(token("node"), 1))))))
        self.asks = {}

    def end(self, number, code):
        self.updates.append((4, encode((1, container_id(number)), (3, "why"), (4, code))))

    def asked(self):
        return sum(ask.number(4) for ask in self.asks.values())

    def connect(self, address, protocol_name, token, timeout):
        if address not in (self.active, NODE):
            raise ConnectionRefusedError("refused")
        self.connections.append((address, token.identifier))
        return Line(self, address)

    def fail(self, when, method):
        if self.faults and self.faults[0][:2] == (when, method):
            raise self.faults.pop(0)[2]

    def registerApplicationMaster(self, request):
        if self.response_id is not None:
            raise RpcError("InvalidApplicationMasterRequestException", "Application Master is already registered : a")
        self.response_id = 0
        return b""

    def allocate(self, request):
        if self.response_id is None:
            raise RpcError("ApplicationMasterNotRegisteredException")
        if request.number(4) + 1 == self.response_id:
            return self.last_reply
        assert request.number(4) == self.response_id
        if any(ask.child(3).number(1) > MOST_MEMORY for ask in request.children(1)):
            raise RpcError("InvalidResourceRequestException")
        self.asks.update({ask.child(1).number(1): ask for ask in request.children(1)})
        for number in {each.number(3) for each in request.children(2)} - set(self.released):
            self.released.append(number)
            self.end(number, -100)
        self.response_id += 1
        self.last_reply, self.updates = encode((2, self.response_id), *self.updates), []
        return self.last_reply

    def finishApplicationMaster(self, request):
        if self.response_id is None:
            raise RpcError("ApplicationMasterNotRegisteredException")
        is_stored, self.result = hasattr(self, "result"), (request.number(3), request.text(1))
        return encode((1, is_stored))

    def startContainers(self, request):
        self.node_requests.append(request)
        return self.node_reply

    stopContainers = startContainers


class Line:
    def __init__(self, yarn, address):
        self.yarn, self.address = yarn, address

    def call(self, method, request):
        if self.address not in (self.yarn.active, NODE):
            raise ConnectionResetError("reset")
        self.yarn.fail("before", method)
        reply = getattr(self.yarn, method)(Message(request))
        self.yarn.fail("after", method)
        return Message(reply)

    def close(self):
        self.address = None


@pytest.fixture
def yarn(monkeypatch):
    yarn = Yarn()
    monkeypatch.setattr(protocol, "Connection", yarn.connect)
    yield yarn
    assert yarn.faults == []


@pytest.fixture
def scheduler(yarn):
    return Scheduler(RMS, token("first"), "master")


def obtain(yarn, scheduler, count):
    scheduler.want(SMALL, count)
    scheduler.heartbeat()
    yarn.grant()
    return scheduler.heartbeat()[0]


def beat_until_answered(scheduler):
    try:
        return scheduler.heartbeat()
    except OSError:
        return scheduler.heartbeat()


@pytest.mark.parametrize(
    ("before", "text"), [(1, "container_1700_0007_01_000002"), (3 << 40, "container_e03_1700_0007_01_000001")]
)
def test_a_container_and_its_exit(yarn, scheduler, before, text):
    yarn.granted = before
    assert [container[:2] for container in obtain(yarn, scheduler, 1)] == [(text, "node")]
    for expected in ([Exit(text, -104, "why")], []):  # A restarted RM may tell of an exit again.
        yarn.end(before + 1, -104)
        assert scheduler.heartbeat() == ([], expected)
    assert yarn.asked() == 0


def test_gpus_and_labels_are_sent_only_when_wanted(yarn, scheduler):
    scheduler.want(SMALL, 1)
    scheduler.heartbeat()
    assert (yarn.asks[1].blob(3), yarn.asks[1].text(6)) == (encode((1, 512), (2, 1)), "")
    scheduler.want(Demand(512, 1, 2, "a100"), 1)
    scheduler.heartbeat()
    gpus = yarn.asks[2].child(3).child(3)
    assert (gpus.text(1), gpus.number(2), yarn.asks[2].text(6)) == ("yarn.io/gpu", 2, "a100")


def test_containers_beyond_the_ask_are_released_unseen(yarn, scheduler):
    scheduler.want(SMALL, 3)
    scheduler.heartbeat()
    yarn.grant()
    scheduler.want(SMALL, 1)
    assert len(scheduler.heartbeat()[0]) == 1
    assert scheduler.heartbeat() == ([], [])
    assert (sorted(yarn.released), yarn.asked()) == ([2, 3], 0)


def test_a_container_for_an_earlier_demand_does_not_count(yarn, scheduler):
    scheduler.want(SMALL, 1)
    scheduler.heartbeat()
    yarn.grant()
    scheduler.want(LARGE, 1)
    assert [scheduler.heartbeat(), scheduler.heartbeat()] == [([], [])] * 2
    assert (yarn.released, yarn.asked()) == ([1], 1)


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("error", [TimeoutError(), RpcError("StandbyException")])
def test_a_failed_heartbeat_loses_nothing(yarn, scheduler, when, error):
    (first,) = obtain(yarn, scheduler, 1)
    scheduler.want(SMALL, 1)
    scheduler.heartbeat()
    yarn.grant()
    yarn.faults = [(when, "allocate", error)] * 2
    with pytest.raises(OSError, match=r"rm1:8030.*rm2:8030: refused"):
        scheduler.heartbeat()
    scheduler.want(SMALL, 3)
    scheduler.release(first)
    (second,), exits = scheduler.heartbeat()
    exits += scheduler.heartbeat()[1]
    assert second.id.endswith("02")
    assert (exits, yarn.asked()) == ([Exit(first.id, -100, "why")], 2)


def test_an_ask_that_met_a_repeated_reply_is_sent_again(yarn):
    scheduler = Scheduler(RMS[:1], token("first"), "master")
    yarn.faults = [("after", "allocate", TimeoutError())]
    with pytest.raises(OSError):
        scheduler.heartbeat()
    scheduler.want(SMALL, 2)
    scheduler.heartbeat()
    scheduler.heartbeat()
    assert yarn.asked() == 2


@pytest.mark.parametrize("active", RMS)
@pytest.mark.parametrize("when", [None, "before", "after"])
def test_a_new_rm_is_told_the_ask_and_the_releases(yarn, scheduler, active, when):
    (container,) = obtain(yarn, scheduler, 1)
    scheduler.want(SMALL, 2)
    scheduler.release(container)
    yarn.released = [1]  # Accepted, but its exit is not reported.
    scheduler.heartbeat()
    yarn.restart()
    yarn.active, yarn.faults = active, [(when, "registerApplicationMaster", TimeoutError())] * bool(when)
    assert beat_until_answered(scheduler) == ([], [Exit(container.id, -100, "why")])
    assert yarn.asked() == 2


def test_a_rolled_token_is_used_at_once(yarn, scheduler):
    yarn.updates.append((12, encode(*enumerate(token("second"), 1))))
    for _ in range(3):
        scheduler.heartbeat()
    assert yarn.connections == [(RMS[0], b"first"), (RMS[0], b"second")]


@pytest.mark.parametrize(
    ("method", "error"),
    [
        ("allocate", RpcError("ApplicationAttemptNotFoundException")),
        ("allocate", RpcError("SecretManager$InvalidToken")),
        ("registerApplicationMaster", RpcError("YarnException", "Application doesn't exist in cache appattempt_1")),
    ],
)
def test_an_attempt_that_is_forgotten(yarn, scheduler, method, error):
    yarn.faults = [("before", method, error)]
    with pytest.raises(Superseded):
        scheduler.heartbeat()


def test_heartbeats_go_on_after_a_rejected_demand(yarn, scheduler):
    scheduler.want(SMALL._replace(memory_mb=MOST_MEMORY + 1), 1)
    with pytest.raises(RpcError, match="InvalidResourceRequestException"):
        scheduler.heartbeat()
    assert scheduler.heartbeat() == ([], [])
    assert len(obtain(yarn, scheduler, 1)) == 1


def test_finishing_across_a_restart(yarn, scheduler):
    scheduler.heartbeat()
    yarn.restart()
    assert [scheduler.finish("KILLED", "cancelled") for _ in range(2)] == [False, True]
    assert yarn.result == (3, "cancelled")


@pytest.mark.parametrize(
    ("url", "parts"),
    [("hdfs://nn:8020/a b#c%20?", ("nn", 8020, "/a b#c%20?")), ("hdfs://Service/a:1/b", ("Service", -1, "/a:1/b"))],
)
def test_starting_a_container(yarn, scheduler, url, parts):
    scheduler.start(*obtain(yarn, scheduler, 1), "run", {"name": Resource(url, 5, 1700)}, b"tokens")
    request = yarn.node_requests[0].child(1)
    context = request.child(1)
    where = context.child(1).child(2).child(1)
    assert (request.blob(2), context.blob(2), context.text(5)) == (b"ticket", b"tokens", "run")
    assert (where.text(2), where.number(3), where.text(4)) == parts
    assert yarn.connections[-1] == (NODE, b"node")


def test_a_node_refuses(yarn, scheduler):
    (container,) = obtain(yarn, scheduler, 1)
    failure = encode((2, encode((1, "no"), (3, "org.apache.YarnException"))))
    yarn.node_reply = encode((3, failure))
    with pytest.raises(RpcError, match="YarnException: no"):
        scheduler.start(container, "run", {}, b"")
    yarn.node_reply = encode((2, failure))
    with pytest.raises(RpcError, match="YarnException: no"):
        scheduler.stop(container)
