"""A job's nodes and resources as Grid Engine counts them: in slots of a parallel environment."""

from __future__ import annotations

import math
import os
import re

from ..._job.memory import is_auto
from ..._job.types import SchedulerRequest, Spec
from ..._job.units import mebibytes
from ..base import Refused
from ..batch.commands import Commands
from ..batch.qsub.dialect import QsubDialect
from ..batch.qsub.options import Options
from . import cluster
from .options import GridEngineBlock

# h_vmem comes last, since it limits address space, of which CUDA and Java take far more than they use.
_MEMORY_RESOURCES = ("m_mem_free", "h_rss", "mem_free", "h_vmem")


def request_for(commands: QsubDialect, spec: Spec) -> SchedulerRequest:
    settings: GridEngineBlock = commands.block_in(commands.site).copy()
    settings.update(commands.block_in(spec))
    layers = commands.layers_of(spec)
    given = layers.around({})
    for option in ("-hold_jid", "-hold_jid_ad"):  # A name that Grid Engine does not know holds nothing back.
        if not re.fullmatch(r"[0-9,]*", given.get(option, [""])[0]):
            raise Refused(
                f"gridengine: {option} {given[option][0]} would not wait for a job of jobyard's, which has another "
                "name in Grid Engine. Use after, or give job numbers."
            )
    nodes, layout = _layout(commands, spec, settings.get("pe"), given)
    slots = _fewest_slots(layers.around(layout))
    options = layers.around({**layout, **_resources(commands, spec, settings, nodes, slots)})
    folder = options.pop("-wd", None)
    request = commands.request_of(nodes, options)
    request["notes"] = cluster.queue_limits(commands)
    if folder:
        filled = re.sub(r"\$(HOME|USER)", lambda name: commands.environment.get(name[1], name[0]), folder[0])
        request["folder"] = os.path.expanduser(filled)
    return request


def _layout(commands: Commands, spec: Spec, named: str | None, given: Options) -> tuple[int, Options]:
    """Grid Engine counts slots, and the parallel environment's rule says how they are spread over hosts."""
    asked, cpus = spec.get("nodes", 1), spec.get("resources", {}).get("cpus", 1)
    if "nodes" not in spec and "cpus" not in spec.get("resources", {}):
        return 1, {}
    queue = ["-q", *given["-q"]] if "-q" in given else []
    nodes = len(cluster.hosts_up(commands, *queue)) if asked == "all" else int(asked)
    if not nodes:
        raise Refused("nodes: the queue has no usable hosts, so all of them are none.")
    if (nodes, cpus) == (1, 1) and "-pe" not in given:
        return 1, {}
    named = given["-pe"][0] if "-pe" in given else named
    listed = [named] if named else cluster.usable_environments(commands, *queue)
    fitting = []
    for name in listed:
        shown = cluster.look_up(commands, "qconf", "-sp", name)
        rule = "".join(re.findall(r"^allocation_rule\s+(\S+)", shown, re.MULTILINE))
        if nodes > 1 and (rule == "$pe_slots" or re.search(r"^control_slaves\s+FALSE", shown, re.MULTILINE)):
            continue
        if rule.isdecimal() and int(rule) >= cpus:
            fitting.append((int(rule), name))
        elif rule == "$pe_slots" or (named and not rule.isdecimal()):  # The supervisor counts the hosts that it gets.
            fitting.append((cpus, name))
    if not fitting:
        raise Refused(
            f"{'nodes' if nodes > 1 else 'resources.cpus'}: no parallel environment ({', '.join(listed) or 'none'}) "
            f"is sure to give {cpus} CPU(s) on each of {nodes} host(s). It needs an allocation_rule of {cpus} or more, "
            "and for several hosts control_slaves. Name one in gridengine.pe, or ask the administrator for one."
        )
    slots, name = min(fitting)
    return nodes, {"-pe": [name, str(nodes * slots)]}


def _fewest_slots(options: Options) -> int:
    """-pe takes a range. Whether it is a valid one is for qsub to say."""
    lowest = re.match(r"[0-9]+", options.get("-pe", ["", "1"])[1])
    return max(1, int(lowest[0])) if lowest else 1


def _resources(commands: Commands, spec: Spec, settings: GridEngineBlock, nodes: int, slots: int) -> Options:
    wanted = spec.get("resources", {})
    options: Options = {}
    has_memory = "memory" in wanted and not is_auto(spec)
    if not has_memory and not wanted.get("gpus"):
        return options
    consumable = {name: row[5] for name, row in cluster.complexes(commands).items()}

    def shares(name: str) -> float:
        """How many times a host is charged what is asked for."""
        return slots / nodes if consumable.get(name) == "YES" or name.startswith(("h_", "s_")) else 1

    if has_memory:
        counted = [name for name in _MEMORY_RESOURCES if consumable.get(name, "NO") != "NO"]
        name = settings.get("memory_resource") or [*counted, "mem_free"][0]
        options[f"-l {name}"] = [f"{math.ceil(mebibytes(wanted['memory']) / shares(name))}M"]
    if wanted.get("gpus"):
        name = settings.get("gpu_resource", "gpu")
        if name not in consumable:
            raise Refused(f"resources.gpus: the cluster has no resource {name}. Name it in gridengine.gpu_resource.")
        if wanted["gpus"] % shares(name) or (consumable[name] == "JOB" and nodes > 1):
            how = "on the first host only" if consumable[name] == "JOB" else f"for each of {shares(name):g} slots"
            raise Refused(f"resources.gpus: {name} is counted {how}, so no request gives a node {wanted['gpus']}.")
        options[f"-l {name}"] = [str(int(wanted["gpus"] // shares(name)))]
    return options
