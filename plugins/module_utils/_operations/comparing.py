"""Telling the controller which parts of a snapshot it need not send."""

from __future__ import annotations

import contextlib
import itertools

from .._backends.base import Backend
from .._job.messages import BasesReply, JobRequest, LackingReply, LackingRequest
from .._store import assembling, files
from .._store.packs import Contents
from .._store.store import Store
from .ageing import intent_of

_MOST_RECENT = 10


def bases(backend: Backend, store: Store, request: JobRequest) -> BasesReply:
    """The job's own last snapshot, and those that were used last by any job."""
    last_runs = itertools.islice(store.job(request["target_folder"], request["name"]).latest_first(), 1)
    own = [intent["snapshot"] for intent in map(intent_of, last_runs) if intent and intent["snapshot"]]
    used_at = {}
    for name in files.names_in(store.path / "snapshots"):
        if "." not in name:  # Neither a draft nor an archive.
            with contextlib.suppress(FileNotFoundError):
                used_at[name] = store.snapshot_folder(name).stat().st_mtime_ns
    recent = sorted(used_at, key=used_at.__getitem__, reverse=True)[:_MOST_RECENT]
    pages = {base: assembling.pages_of(store, base) for base in (*own, *recent)}
    return {"bases": [base for base in pages if pages[base]], "pages": sorted(set().union(*pages.values()))}


def lacking(backend: Backend, store: Store, request: LackingRequest) -> LackingReply:
    with assembling.packs_of(store, request["bases"]) as packs:
        contents = Contents(packs)
        return {"digests": [digest for digest in request["digests"] if digest not in contents]}
