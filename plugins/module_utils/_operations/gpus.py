"""A host's GPUs, where jobyard hands them out itself."""

from __future__ import annotations

from .._backends.base import Backend
from .._job.messages import GpusReply, GpusRequest
from .._store.store import Store


def gpus(backend: Backend, store: Store, request: GpusRequest) -> GpusReply:
    return backend.gpus(store, request)
