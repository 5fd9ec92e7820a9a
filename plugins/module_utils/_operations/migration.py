"""Knowing an unchanged job in a run of the first release, which shipped by other rules and so got another digest.

The controller sends the digest that those rules give. It says nothing of the files behind a link, so the first submit
that brings it fixes which of today's digests it stands for.
"""

from __future__ import annotations

import contextlib
from typing import Any

from .._job.fingerprint import base_fingerprint_of, contents_of, fingerprint, former_digest
from .._store import files
from .._store.record import counts
from .._store.store import StoredJob
from .ageing import intent_of

_NOTE = "former-snapshot-"


def as_of_today(job: StoredJob, request: dict[str, Any], records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The records, with the request's fingerprint on those that are the same job under the former rules."""
    former = {fingerprint(request["spec"], digest) for digest in _former_digests(job, request)}
    today = fingerprint(request["spec"], request["snapshot"])
    return [{**record, "fingerprint": today} if record["fingerprint"] in former else record for record in records]


def base_fingerprints(job: StoredJob, request: dict[str, Any]) -> list[str]:
    """Today's comes first."""
    return [
        base_fingerprint_of(request["spec"], digest) for digest in (request["snapshot"], *_former_digests(job, request))
    ]


def _former_digests(job: StoredJob, request: dict[str, Any]) -> list[str]:
    if not request["snapshot"]:
        return []
    today, former = contents_of(request["snapshot"]), former_digest(request["spec"])
    notes = [files.read(job.path / name) for name in files.names_in(job.path) if name.startswith(_NOTE)]
    meanings = {note["former"]: note["today"] for note in notes if note}
    if former and former not in meanings and _may_have_shipped(job, former):
        meanings[former] = today
        if not request["check"]:
            with contextlib.suppress(OSError):  # A full disk is no reason to run the job again.
                files.publish(job.path / f"{_NOTE}{former}.json", {"former": former, "today": today})
    return [digest for digest, meaning in meanings.items() if meaning == today]


def _may_have_shipped(job: StoredJob, former: str) -> bool:
    """Today's rules can give the same digest to other files, as when a link's destination was still missing."""
    runs = [run for run in job.runs() if counts(run)]
    if not runs:
        return job.removed_up_to() > 0
    intents = [each for each in map(intent_of, runs) if contents_of(each.get("snapshot") or "") == former]
    return bool(intents) and all("_shipped" not in intent["spec"] for intent in intents)
