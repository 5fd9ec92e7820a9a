"""The order of several jobs."""

from __future__ import annotations

import graphlib
from collections.abc import Mapping

from ...module_utils._job.errors import InvalidJob
from ...module_utils._job.types import Spec


class Cycle(InvalidJob):
    def __init__(self, names: list[str]) -> None:
        shown = names if len(names) < 10 else [*names[:4], "…", *names[-4:]]
        super().__init__(f"after: these jobs wait for each other: {' after '.join(shown)}. Break the circle.")
        self.first = names[0]


def predecessors_first(specs: Mapping[str, Spec]) -> dict[str, list[str]]:
    """Each job's name, with those that it comes after among the given ones. Unrelated jobs keep their order."""
    graph = {name: [other for other in spec.get("after", ()) if other in specs] for name, spec in specs.items()}
    sorter = graphlib.TopologicalSorter[str](dict.fromkeys(graph, ()))
    for name, others in graph.items():
        sorter.add(name, *others)
    try:
        return {name: graph[name] for name in sorter.static_order()}
    except graphlib.CycleError as error:
        raise Cycle(error.args[1][::-1]) from None
