"""Reading a SINGA job conf, which is protobuf text. Importing this loads the protobuf library."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from ....module_utils._job.kinds import suggestion

MOST_PROCESSES = 4096
_Type = descriptor_pb2.FieldDescriptorProto
_LEAST = {
    "nworker_groups": 1,
    "nworkers_per_group": 1,
    "nworkers_per_procs": 1,
    "nserver_groups": 0,
    "nservers_per_group": 0,
    "nservers_per_procs": 1,
}
_CLUSTER_KEYS = {
    **dict.fromkeys([*_LEAST, "sync_freq", "start_port", "poll_time"], _Type.TYPE_INT32),
    **dict.fromkeys(["server_worker_separate", "share_memory"], _Type.TYPE_BOOL),
    "workspace": _Type.TYPE_STRING,
}


class Cluster(NamedTuple):
    processes: int
    workspace: str
    workers_per_group: int


class BadConf(Exception):
    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(problem)
        self.line = line


def cluster_of(conf: str) -> Cluster:
    cluster = _parsed(conf)
    for key, least in _LEAST.items():
        if getattr(cluster, key) < least:
            raise BadConf(f"cluster.{key} is {getattr(cluster, key)}. It must be {least} or more.")
    workers, servers = _processes_of(cluster, "worker"), _processes_of(cluster, "server")
    processes = workers + servers if cluster.server_worker_separate else max(workers, servers)
    if processes > MOST_PROCESSES:
        role = "worker" if workers >= servers else "server"
        raise BadConf(
            f"cluster asks for {processes:,} processes, and the most is {MOST_PROCESSES:,}. "
            f"Lower n{role}_groups or n{role}s_per_group, or raise n{role}s_per_procs."
        )
    if {"\0", "\N{REPLACEMENT CHARACTER}"} & set(cluster.workspace):
        raise BadConf("cluster.workspace is not UTF-8 text. Save the file as UTF-8.")
    return Cluster(processes, cluster.workspace, cluster.nworkers_per_group)


def _processes_of(cluster: Any, role: str) -> int:
    groups, per_group, per_process = f"n{role}_groups", f"n{role}s_per_group", f"n{role}s_per_procs"
    total: int = getattr(cluster, groups) * getattr(cluster, per_group)
    share: int = getattr(cluster, per_process)
    if total % share:
        raise BadConf(
            f"cluster.{per_process} is {share}, which does not divide {groups} times {per_group} ({total}), "
            f"so some {role}s would have no process. Change one of the three."
        )
    return total // share


def _parsed(conf: str) -> Any:
    for key, line in _keys_in_cluster(conf):
        if key not in _CLUSTER_KEYS:
            raise BadConf(f"cluster.{key}: unknown key. {suggestion(key, _CLUSTER_KEYS, 'keys')}", line)
    job = _job_message()()
    try:
        # The net and the updater are SINGA's business, and users extend them.
        text_format.Parse(conf, job, allow_unknown_field=True, allow_unknown_extension=True)
    except text_format.ParseError as error:
        problem = str(error).partition(" : ")[2] if error.GetLine() else str(error)
        raise BadConf(f"this is not a valid job conf: {problem}", error.GetLine()) from None
    except RecursionError:
        raise BadConf("its blocks are nested too deeply.") from None
    if not job.HasField("cluster"):
        raise BadConf('it has no cluster block. For one process, write cluster { workspace: "a/folder" }.')
    return job.cluster


def _keys_in_cluster(conf: str) -> Iterator[tuple[str, int]]:
    """The parser passes over unknown keys everywhere or nowhere, and a misspelt one here would change the count."""
    blocks: list[str] = []
    key = ""
    for (token, line), (following, _) in itertools.pairwise(_tokens(conf)):
        if token in ("{", "<"):
            blocks.append(key)
        elif token in ("}", ">"):
            del blocks[-1:]
        elif token != ":" and following in (":", "{", "<"):
            key = token
            if blocks == ["cluster"]:
                yield key, line


def _tokens(conf: str) -> Iterator[tuple[str, int]]:
    tokenizer: Any = text_format.Tokenizer(conf.split("\n"))
    while not tokenizer.AtEnd():
        yield tokenizer.token, tokenizer.ParseError("").GetLine()  # It has no other way to tell the line.
        tokenizer.NextToken()


@cache
def _job_message() -> Any:
    """As much of SINGA's JobProto as placement needs. Text does not use the fields' numbers."""
    file = descriptor_pb2.FileDescriptorProto(name="job.proto", package="singa", syntax="proto2")
    cluster = file.message_type.add(name="ClusterProto")
    for number, (key, kind) in enumerate(_CLUSTER_KEYS.items(), start=1):
        default = "1" if key in _LEAST else None
        cluster.field.add(name=key, number=number, type=kind, label=_Type.LABEL_OPTIONAL, default_value=default)
    job = file.message_type.add(name="JobProto")
    job.field.add(
        name="cluster", number=1, type=_Type.TYPE_MESSAGE, label=_Type.LABEL_OPTIONAL, type_name=".singa.ClusterProto"
    )
    job.extension_range.add(start=101, end=201)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("singa.JobProto"))
