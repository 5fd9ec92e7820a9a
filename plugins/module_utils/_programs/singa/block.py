"""The `singa` block: a job for Apache SINGA 0.x."""

from __future__ import annotations

from typing import Any

from ..._job.kinds import FLAG, TARGET_PATH, TEXT, Block, Field, Kind, block, list_of, text

_NOT_ARGUMENTS = {
    "-conf": "Give the file as singa.conf, so that it is shipped and its processes are counted.",
    "-exec": "Give the program as singa.exec.",
    "-resume": "Write resume: true in the job, so that it stays with its checkpoints.",
    "-singa_conf": "It is always conf/singa.conf in singa.home.",
    "-singa_job": "Each attempt gets a new id.",
}


def _argument(value: Any) -> str:
    argument = text(value)
    if argument in _NOT_ARGUMENTS:
        raise ValueError(f"{argument} does not belong here. {_NOT_ARGUMENTS[argument]}")
    return argument


_OF_THE_SITE = {
    "home": Field(TARGET_PATH, "SINGA's folder on the hosts. The processes start in it."),
    "exec": Field(TEXT, "The program, relative to SINGA's folder or found on E(PATH). The default is V(./singa)."),
    "pass_host": Field(FLAG, "Pass C(-host) and the host's IP address, which SINGA 0.3 needs. The default is V(true)."),
}
_JOB_KEYS = block(
    **_OF_THE_SITE,
    conf=Field(TEXT, "The job conf, a file on the controller. It sets the number of processes, which else is one."),
    args=Field(list_of(Kind(_argument, "str")), "Further arguments of the program."),
    hostfile=Field(TEXT, "A file on the controller with an inventory name on each line. The default is the target."),
)
BLOCK = Block(
    _JOB_KEYS,
    block(**_OF_THE_SITE),
    "A job for Apache SINGA 0.x on plain hosts, which takes the place of O(run). O(resume) passes C(-resume).",
    fingerprint_keys=("home", "exec", "args", "pass_host"),
    files=("conf",),
)
