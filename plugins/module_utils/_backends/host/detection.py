"""What a plain host has to offer a job."""

from __future__ import annotations

import os
from collections import Counter

from ..._job.errors import Unavailable
from ..._job.messages import Detection
from ..._job.types import Site
from ..._machine import gpus, login, processes


def detect(site: Site) -> Detection:
    try:
        present = gpus.listed("nvidia-smi", {**login.variables(), **site["env"]})
    except Unavailable:
        present = []
    models = Counter(gpu["model"] for gpu in present)
    counted = ", ".join(f"{count} {model}" for model, count in models.items()) or "no GPUs"
    memory = processes.physical_memory() / 2**30
    return {"summary": f"a plain host: {os.cpu_count()} CPUs, {memory:.0f} GiB, {counted}", "choices": []}
