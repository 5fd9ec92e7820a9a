"""What qsub is asked for: the job's block, over its fields, over its #$ lines, over the inventory's defaults."""

from __future__ import annotations

import math
import os
import re

from ..._job.batch_script import script_of
from ..._job.memory import is_auto
from ..._job.types import SchedulerRequest, Spec
from ..._job.units import mebibytes, seconds
from ..base import Refused
from ..batch.commands import Commands
from ..batch.standard.dialect import StandardDialect
from . import cluster
from . import options as qsub
from .options import GridEngineBlock, Options

# h_vmem comes last, since it limits address space, of which CUDA and Java take far more than they use.
_MEMORY_RESOURCES = ("m_mem_free", "h_rss", "mem_free", "h_vmem")
_MOST_TASKS = 100_000


def request_for(commands: StandardDialect, spec: Spec) -> SchedulerRequest:
    site: GridEngineBlock = commands.block_in(commands.site)
    own: GridEngineBlock = commands.block_in(spec)
    script = script_of(spec)
    settings: GridEngineBlock = {**site, **own}
    below, above = {**qsub.of_block(site), **qsub.of_script(script)}, qsub.of_block(own)
    given = {**below, **above}
    _check(spec, own, given)
    for option, field in (("-v", "env"), ("-wd", "chdir")):
        if option in above:
            raise Refused(f"gridengine.options: a change of {option} would not run the job again. Use {field}.")
    nodes, of_fields = _layout(commands, spec, settings.get("pe"), given)
    slots = re.match(r"[0-9]+", {**below, **of_fields, **above}.get("-pe", ["", "1"])[1])
    of_fields.update(_resources(commands, spec, settings, nodes, int(slots[0]) if slots else 1))
    options = {**below, **of_fields, **above}
    check_checkpoint(spec, qsub.limit_in(options.get("-l h_rt", [""])[0]))
    logs = [os.path.dirname(options[name][0]) for name in ("-o", "-e") if name in options]
    request: SchedulerRequest = {
        "nodes": nodes,
        "words": qsub.as_words({name: values for name, values in options.items() if name != "-wd"}),
        "log_folders": [folder for folder in logs if not re.search(r"[$~:,]", folder)],
        "variables": [each.partition("=")[0] for each in options.get("-v", [""])[0].split(",") if "=" in each],
        "tasks": _indices(options["-t"][0]) if "-t" in options else [],
        "notes": cluster.queue_limits(commands),
    }
    if "-wd" in options:
        folder = re.sub(r"\$(HOME|USER)", lambda name: commands.environment.get(name[1], name[0]), options["-wd"][0])
        request["folder"] = os.path.expanduser(folder)
    return request


def _check(spec: Spec, own: GridEngineBlock, given: Options) -> None:
    script, secrets = script_of(spec), set(spec.get("secrets", ()))
    if script and "-S" not in given and not script.startswith("#!"):
        raise Refused("gridengine.script: it names no interpreter. Make #!/bin/bash its first line.")
    if not script and "args" in own:
        raise Refused("gridengine.args: needs script, which they are passed to.")
    if "-t" in given and ("matrix" in spec or "-t" not in qsub.of_script(script)):
        raise Refused("gridengine: -t belongs among a script's #$ lines, in a job without matrix. Use one of the two.")
    for option in ("-i", "-o", "-e", "-pe"):
        if option in given and not script:
            mend = "Write nodes, resources.cpus and pe." if option == "-pe" else "Redirect it there."
            raise Refused(f"gridengine.options: {option} does not go with `run`. {mend}")
    for option in ("-hold_jid", "-hold_jid_ad"):  # A name that Grid Engine does not know holds nothing back.
        if not re.fullmatch(r"[0-9,]*", given.get(option, [""])[0]):
            raise Refused(
                f"gridengine: {option} {given[option][0]} would not wait for a job of jobyard's, which has another "
                "name in Grid Engine. Use after, or give job numbers."
            )
    for name in secrets.intersection(re.split("[,=]", given.get("-v", [""])[0])):
        raise Refused(f"gridengine: -v would show the secret {name} to all. Remove it; the job gets it anyway.")


def check_checkpoint(spec: Spec, limit: float) -> None:
    if "checkpoint" in spec and limit == math.inf and "time" not in spec:
        raise Refused("checkpoint: needs time, or h_rt, the limit that it comes before.")
    if "checkpoint" in spec and seconds(spec["checkpoint"]["before"]) >= limit:
        raise Refused(f"checkpoint.before: must be shorter than h_rt ({limit:g}s).")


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
        shown = commands.run(["qconf", "-sp", name]).stdout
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


def _resources(commands: Commands, spec: Spec, settings: GridEngineBlock, nodes: int, slots: int) -> Options:
    wanted, options = spec.get("resources", {}), {}
    if "time" in spec:  # In whole minutes, so that a short limit is the supervisor's, and begins with the ranks.
        options["-l h_rt"] = [str(math.ceil(seconds(spec["time"]) / 60) * 60)]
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


def _indices(array: str) -> list[int]:
    match = re.fullmatch(r"([1-9][0-9]{0,8})(?:-([0-9]{1,9})(?::([1-9][0-9]{0,8}))?)?", array)
    span = range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1)) if match else range(0)
    if not 0 < len(span) <= _MOST_TASKS:
        raise Refused(
            f'gridengine: "-t {array}" is not an array of at most {_MOST_TASKS:,} tasks. Write 1-15 or 1-15:2.'
        )
    return list(span)
