"""What a plain host has to offer a job."""

from __future__ import annotations

import os
import re
import subprocess
from collections import Counter

from ..._job.messages import Detection
from ..._job.types import Site
from ..._machine import login


def detect(site: Site) -> Detection:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    models = Counter(_gpu_models({**login.variables(), **site["env"]}))
    gpus = ", ".join(f"{count} {model}" for model, count in models.items()) or "no GPUs"
    return {"summary": f"a plain host: {os.cpu_count()} CPUs, {memory / 2**30:.0f} GiB, {gpus}", "choices": []}


def _gpu_models(environment: dict[str, str]) -> list[str]:
    try:
        answer = subprocess.run(
            ["nvidia-smi", "-L"], env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=30
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    return re.findall(r"^GPU [0-9]+: (.+?) \(UUID", answer.stdout.decode(errors="replace"), re.MULTILINE)
