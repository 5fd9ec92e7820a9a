"""Time submits with `packages`, beside submits without, and beside uv by hand. The package is NumPy, from a folder."""

import os
import shutil
import time
from functools import partial
from pathlib import Path

from jobyard import runner
from pairs import BIN, ON_CLUSTER, ROOT, arguments, cluster, compare, job_file, jobyard, new_name, timed

WHEELS = (ROOT / ".build/wheels").resolve()
# The jobs wait, so that they take no core from the next trial.
PLAIN = {"target": "slurm", "slurm": {"begin": "now+1day"}}
SETTINGS = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(WHEELS)}
STORED = Path("cluster/homes/slurm/.jobyard/environments")
IN_A_ROW = 10


def fields(has_uv: bool) -> dict[str, object]:
    path = {"PATH": f"/usr/bin:/bin:{Path('tools').absolute()}"} if has_uv else {}
    return {**PLAIN, "packages": ["numpy"], "env": SETTINGS | path}


def submit(job: dict[str, object]) -> float:
    return jobyard("run", job_file(**job), "--detach")


def first_build(has_uv: bool) -> float:
    shutil.rmtree(STORED, ignore_errors=True)
    seconds = submit(fields(has_uv))
    assert list(STORED.glob("packages/*/build-*/env/lib/*/site-packages/numpy"))
    assert bool(list(STORED.glob("packages/uv-*"))) != has_uv
    return seconds


def by_hand() -> float:
    """With an empty cache, as jobyard's first build has."""
    shutil.rmtree("by-hand", ignore_errors=True)
    uv = partial(timed, "tools/uv", UV_CACHE_DIR="by-hand/cache")
    creating = uv("venv", "--python", "/usr/bin/python3", "by-hand/env")
    return creating + uv("pip", "install", "--python", "by-hand/env", "--no-index", "--find-links", WHEELS, "numpy")


def existing(pairs: int) -> None:
    job = fields(has_uv=True)
    compare(pairs, {"a submit whose environment exists": partial(submit, job)}, {"no packages": partial(submit, PLAIN)})
    with runner.connect(ON_CLUSTER[1]) as yard:

        def per_submit(own: dict[str, object]) -> float:
            began = time.perf_counter()
            for _ in range(IN_A_ROW):
                yard.run({"name": new_name(), "run": "true", **own}, wait=False)
            return (time.perf_counter() - began) / IN_A_ROW

        compare(pairs, {"the same in a session": partial(per_submit, job)}, {"no packages": partial(per_submit, PLAIN)})


def first(pairs: int) -> None:
    cases = {"the first build": partial(first_build, True), "the same, sending uv": partial(first_build, False)}
    baselines = {"uv by hand, and a submit": lambda: by_hand() + submit(PLAIN), "uv by hand": by_hand}
    compare(pairs, cases, baselines)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (existing, first)}
    given = arguments(__doc__, 9, list(cases))
    with cluster("slurm"):
        os.mkdir("tools")
        shutil.copy(BIN / "uv", "tools")
        for name in given.only:
            cases[name](given.pairs)
        print(f"load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
