"""Choosing hosts for jobs that ask for GPUs, by the room that each host has."""

from __future__ import annotations

from collections import Counter

from ...module_utils._job.errors import TooFewGpus
from ...module_utils._job.messages import GPUS_FOR_JOB, SETTLE_CHOICE, ChoiceRequest, GpusReply, GpusRequest
from ...module_utils._job.types import Spec
from ...module_utils._job.words import some
from .play import Call
from .threads import on_each

# Of a job's variables, those that decide which GPUs it could have. Jobs that agree in them share one question.
_DECIDING = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "PATH", "LD_LIBRARY_PATH")


def gpus_of(spec: Spec) -> int:
    return spec.get("resources", {}).get("gpus", 0)


class GpuRoom:
    """Each host is asked once for a call. What the call then sends there counts as taken."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._replies: dict[tuple[str, str], GpusReply] = {}
        self._sent: Counter[str] = Counter()

    def choose(self, spec: Spec, hosts: list[str], size: range, preferred: list[str], floor: int) -> list[str]:
        """Of those that have enough GPUs, the preferred ones, and then by their room. `size` says how many will do."""
        wanted, replies, too_small = spec["resources"]["gpus"], self._ask(spec, hosts), self.too_small(spec, hosts)
        suitable = [host for host in hosts if host not in too_small]
        if len(suitable) < size[0]:
            raise TooFewGpus(wanted, some(list(too_small.values())))

        def rank(host: str) -> tuple[int, bool, int]:
            free = sum(row["holder"] is None for row in replies[host]["gpus"])
            room = free - replies[host]["waiting"] - self._sent[host]
            # Small jobs fill one host before they begin the next, which leaves that one whole for a large job.
            is_packed = len(size) == 1 and room >= wanted
            return [*preferred, host].index(host), not is_packed, room if is_packed else -room

        chosen = sorted(suitable, key=rank)[: size[-1]]
        if size[0] and not self._call.is_check:
            request = ChoiceRequest(name=spec["name"], floor=floor, hosts=chosen, suitable=suitable)
            chosen = self._call.play.host(hosts[0]).ask(SETTLE_CHOICE, request)["hosts"]
        self._sent.update(dict.fromkeys(chosen, wanted))
        return chosen

    def too_small(self, spec: Spec, hosts: list[str]) -> dict[str, str]:
        """Each with what it has, in words."""
        replies, wanted = self._ask(spec, hosts), spec["resources"]["gpus"]
        return {host: f"{host} {reply['summary']}" for host, reply in replies.items() if len(reply["gpus"]) < wanted}

    def _ask(self, spec: Spec, hosts: list[str]) -> dict[str, GpusReply]:
        env = {name: value for name, value in sorted(spec.get("env", {}).items()) if name in _DECIDING}
        unasked = [host for host in hosts if (host, repr(env)) not in self._replies]
        answers = on_each(unasked, lambda host: self._call.play.host(host).ask(GPUS_FOR_JOB, GpusRequest(env=env)))
        self._replies.update({(host, repr(env)): answer.result() for host, answer in answers.items()})
        return {host: self._replies[host, repr(env)] for host in hosts}
