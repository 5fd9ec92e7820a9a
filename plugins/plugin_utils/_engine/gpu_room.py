"""Choosing hosts for jobs that ask for GPUs, by the room that each host has."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from ...module_utils._job.errors import TooFewGpus
from ...module_utils._job.messages import GPUS_FOR_JOB, GpusReply, GpusRequest
from ...module_utils._job.types import Spec
from ...module_utils._job.words import some
from .play import Call
from .threads import on_each

# Of a job's variables, those that decide which GPUs it could have. Jobs that agree in them share one question.
_DECIDING = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "PATH")


class GpuRoom:
    """Each host is asked once for a call. What the call then sends there counts as taken."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._replies: dict[tuple[str, str], GpusReply] = {}
        self._sent: Counter[str] = Counter()

    def choose(self, spec: Spec, hosts: list[str], least: int, most: int, preferred: Collection[str]) -> list[str]:
        """Of those that have enough GPUs, the preferred ones, and then those that have most room."""
        wanted, replies = spec["resources"]["gpus"], self._ask(spec, hosts)
        large_enough = [host for host in hosts if len(replies[host]["gpus"]) >= wanted]
        if len(large_enough) < least:
            too_small = [f"{host} {replies[host]['summary']}" for host in hosts if host not in large_enough]
            raise TooFewGpus(wanted, some(too_small))

        def room(host: str) -> int:
            free = sum(row["holder"] is None for row in replies[host]["gpus"])
            return free - replies[host]["waiting"] - self._sent[host]

        def rank(host: str) -> tuple[bool, bool, int]:
            # Small jobs fill one host before they begin the next, which leaves that one whole for a large job.
            is_packed = least == most and room(host) >= wanted
            return host not in preferred, not is_packed, room(host) if is_packed else -room(host)

        chosen = sorted(large_enough, key=rank)[:most]
        self._sent.update(dict.fromkeys(chosen, wanted))
        return chosen

    def _ask(self, spec: Spec, hosts: list[str]) -> dict[str, GpusReply]:
        env = {name: value for name, value in sorted(spec.get("env", {}).items()) if name in _DECIDING}
        unasked = [host for host in hosts if (host, repr(env)) not in self._replies]
        answers = on_each(unasked, lambda host: self._call.play.host(host).ask(GPUS_FOR_JOB, GpusRequest(env=env)))
        self._replies.update({(host, repr(env)): answer.result() for host, answer in answers.items()})
        return {host: self._replies[host, repr(env)] for host in hosts}
