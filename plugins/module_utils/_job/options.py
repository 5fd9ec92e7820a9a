"""The modules' options."""

from __future__ import annotations

import re
from typing import Any

from .._backends.descriptor import BackendDescriptor
from .._backends.registry import BACKENDS
from .._programs.descriptor import Program
from .._programs.registry import PROGRAMS
from .fields import FIELDS, GLOBS, NAME, VARIABLES
from .kinds import DURATION, FLAG, TEXT, Field, Kind, list_of, one_of, whole_number
from .metrics import ORDER

_RUN = Field(whole_number(1, 999_999_999), "The run's number. The default is the latest.")

SUBMIT_OPTIONS: dict[str, Field] = {
    "again": Field(FLAG, "Start a new run although the same job has succeeded.", False),
    "wait": Field(FLAG, "Follow the log until the job ends, and fail unless it succeeded.", True),
}
# Every submitting module lets all of these through, so that one `module_defaults` can serve several back ends.
JOB_OPTIONS = {**FIELDS, **SUBMIT_OPTIONS}


def _options_of(backend: BackendDescriptor, programs: list[Program]) -> dict[str, Field]:
    """What has an effect, given the programs that a module can run."""
    others = {*BACKENDS, *(each.field for each in PROGRAMS.values() if each not in programs)} - {backend.name}
    refused = set.intersection(*(set(each.refused_fields) for each in programs))
    if "matrix" in refused:
        refused.add("parallel")
    fields = {name: field for name, field in FIELDS.items() if backend.honours(name) and name not in others | refused}
    return {**fields, **SUBMIT_OPTIONS}


def _submit_modules() -> dict[str, dict[str, Field]]:
    modules = {}
    for backend in BACKENDS.values():
        programs = [each for each in PROGRAMS.values() if each.backend in (None, backend.name)]
        modules[backend.module] = _options_of(backend, programs)
        modules.update({each.module: _options_of(backend, [each]) for each in programs if each.module})
    return modules


# By module, the options that it documents.
SUBMIT_MODULES = _submit_modules()

INFO_OPTIONS: dict[str, Field] = {
    "name": Field(NAME, "The job to read. Without it, every job on the host is listed."),
    "run": _RUN,
    "wait": Field(FLAG, "Wait until the run has ended. The task succeeds however it ended.", False),
    "timeout": Field(DURATION, "Fail if O(wait) takes longer than this, such as V(10m). The job goes on."),
    "logs": Field(FLAG, "Show the log, and with O(wait) follow it.", False),
    "attempt": Field(whole_number(1), "The attempt whose log is shown. The default is the latest."),
    "rank": Field(whole_number(0, 999_999_999), "Show the log of this rank only."),
    "tail": Field(
        whole_number(0, 100_000), "Show only so many of the log's last lines. Of a sweep, those of each point."
    ),
    "point": Field(
        Kind(lambda value: (VARIABLES if isinstance(value, dict) else TEXT).check(value), "raw"),
        "Of a sweep, read, show or fetch only the points with these values, as a mapping or as V(LR=0.1,SEED=2).",
    ),
    "timelines": Field(
        FLAG, "Without O(wait) and O(logs), add memory over time and the metrics' curves to C(points).", False
    ),
    "sort": Field(ORDER, "Order the record's C(points) by a metric, rising as V(loss) or falling as V(-accuracy)."),
    "best": Field(
        ORDER,
        "Of a sweep, read or fetch only the point that has succeeded with the lowest value of a metric, such as "
        "V(loss), or with a minus sign the highest.",
    ),
    "dest": Field(TEXT, "A folder on the controller. The run's outputs are fetched into C(dest/name/)."),
    "outputs": Field(GLOBS, "Globs to fetch in place of the run's own."),
}


def _age(value: Any) -> str:
    if re.fullmatch(r" *[0-9.]+ *m *", str(value), re.IGNORECASE):
        raise ValueError(f'"{value}" could be months or minutes. Write 30d, 12h or 0:10:00.')
    try:
        return str(DURATION.check(value))
    except ValueError:
        raise ValueError(f'"{value}" is not an age. Write 30d, 12h or 0:10:00.') from None


CONTROL_OPTIONS: dict[str, Field] = {
    "name": Field(NAME, "The job. With O(older_than), the default is every job on the host."),
    "operation": Field(
        one_of("cancel", "retry", "remove"),
        "V(cancel) ends every active run and waits until it is gone. V(retry) runs a job that did not succeed again, "
        "from its stored snapshot. V(remove) deletes the records and logs of a job that is not active.",
        required=True,
    ),
    "force": Field(FLAG, "For V(cancel), free the name even if the job is not known to have stopped.", False),
    "purge": Field(FLAG, "For V(remove), delete the job's E(JOB_DIR)s too.", False),
    "older_than": Field(
        DURATION._replace(check=_age),
        "For V(remove), delete only the runs that ended longer ago than this, such as V(30d), and that no other run "
        "needs. Active runs stay. A job that loses its last run is forgotten, so that the next submit runs it again.",
    ),
    "set": Field(list_of(TEXT), "For V(retry), changes to the stored job, such as V(resources.memory=64G)."),
    "run": _RUN._replace(doc="For V(retry), the run whose stored job is used. The default is the latest."),
    "wait": Field(FLAG, "For V(retry), follow the log until the job ends, and fail unless it succeeded.", True),
}
