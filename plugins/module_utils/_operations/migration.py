"""Knowing an unchanged job in a run of the first release, which shipped by other rules and so got another digest.

The controller sends the digest that those rules give. It says nothing of the files behind a link, so the first submit
that brings it fixes which of today's digests it stands for.
"""

from __future__ import annotations

import contextlib

from .._job.fingerprint import base_fingerprint_of, contents_of, fingerprint, former_digest
from .._job.messages import SubmitRequest
from .._job.typed import TypedDict
from .._job.types import Record
from .._store import files
from .._store.record import counts
from .._store.store import StoredJob
from .ageing import intent_of

_NOTE = "former-snapshot-"


class _Note(TypedDict):
    former: str
    today: str


def as_of_today(job: StoredJob, request: SubmitRequest, records: list[Record]) -> list[Record]:
    """The records, with the request's fingerprint on those that are the same job under the former rules."""
    former = {fingerprint(request["spec"], digest) for digest in _former_digests(job, request)}
    today = fingerprint(request["spec"], request["snapshot"])
    return [{**record, "fingerprint": today} if record["fingerprint"] in former else record for record in records]


def base_fingerprints(job: StoredJob, request: SubmitRequest) -> list[str]:
    """Today's comes first."""
    return [
        base_fingerprint_of(request["spec"], digest) for digest in (request["snapshot"], *_former_digests(job, request))
    ]


def _former_digests(job: StoredJob, request: SubmitRequest) -> list[str]:
    if not request["snapshot"]:
        return []
    today, former = contents_of(request["snapshot"]), former_digest(request["spec"])
    notes = [files.read(job.path / name, _Note) for name in files.names_in(job.path) if name.startswith(_NOTE)]
    meanings = {note["former"]: note["today"] for note in notes if note}
    if former and former not in meanings and _may_have_shipped(job, former):
        meanings[former] = today
        if not request["check"]:
            with contextlib.suppress(OSError):  # A full disk is no reason to run the job again.
                files.publish(job.path / f"{_NOTE}{former}.json", _Note(former=former, today=today))
    return [digest for digest, meaning in meanings.items() if meaning == today]


def _may_have_shipped(job: StoredJob, former: str) -> bool:
    """Today's rules can give the same digest to other files, as when a link's destination was still missing."""
    runs = [run for run in job.runs() if counts(run)]
    if not runs:
        return job.removed_up_to() > 0
    intents = [each for each in map(intent_of, runs) if each and contents_of(each["snapshot"] or "") == former]
    return bool(intents) and all("_shipped" not in intent["spec"] for intent in intents)
