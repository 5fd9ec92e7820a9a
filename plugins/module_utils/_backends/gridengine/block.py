"""The `gridengine` block."""

from __future__ import annotations

from ..._job.kinds import TEXT, Block, Field, block, list_of, mapping_of, matching

_NAME = matching(r"[^\s,=]+", "a name without spaces, commas or =")
_SITES = {
    "queue": Field(TEXT, "The queue, as for qsub's C(-q)."),
    "project": Field(_NAME, "The project, as for C(-P)."),
    "pe": Field(_NAME, "The parallel environment. By default, the one whose allocation rule fits the job best."),
    "resources": Field(mapping_of(_NAME, TEXT), "Further resources, as for C(-l)."),
    "memory_resource": Field(_NAME, "The resource that stands for O(resources.memory). By default, a consumable one."),
    "gpu_resource": Field(_NAME, "The resource that stands for O(resources.gpus). The default is V(gpu)."),
    "options": Field(list_of(TEXT), "Further options of qsub, a word each."),
}
BLOCK = Block(
    block(
        script=Field(TEXT, "A batch script on the controller, which takes the place of O(run)."),
        args=Field(list_of(TEXT), "The script's arguments."),
        **_SITES,
    ),
    block(**_SITES),
    "Settings that only Grid Engine reads.",
    fingerprint_keys=("args",),  # The others only say where and when.
    files=("script",),
)
