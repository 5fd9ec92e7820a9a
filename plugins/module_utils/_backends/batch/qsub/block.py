"""The block of a scheduler that has a qsub."""

from __future__ import annotations

from ...._job.kinds import TEXT, Block, Field, block, list_of, mapping_of, matching

NAME = matching(r"[^\s,=]+", "a name without spaces, commas or =")


def qsub_block(label: str, **own: Field) -> Block:
    """`own` has the scheduler's further keys, which must only say where and when a job runs."""
    of_sites = {
        "queue": Field(TEXT, "The queue, as for qsub's C(-q)."),
        "project": Field(NAME, "The project, as for C(-P)."),
        "resources": Field(mapping_of(NAME, TEXT), "Further resources, as for C(-l)."),
        **own,
        "options": Field(list_of(TEXT), "Further options of qsub, a word each."),
    }
    return Block(
        block(
            script=Field(TEXT, "A batch script on the controller, which takes the place of O(run)."),
            args=Field(list_of(TEXT), "The script's arguments."),
            **of_sites,
        ),
        block(**of_sites),
        f"Settings that only {label} reads.",
        fingerprint_keys=("args",),
        files=("script",),
    )
