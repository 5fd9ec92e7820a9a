"""Stands for a trainer that knows nothing of jobyard: it works for JOB_TIME_SEC, saves, and exits with 0."""

import argparse
import os
import time
from pathlib import Path


def save(checkpoint: Path, step: int) -> None:
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    draft = checkpoint.with_suffix(".draft")
    draft.write_text(f"{step}\n")
    draft.replace(checkpoint)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, required=True)
    steps = parser.parse_args().steps
    name, sweep, seconds = os.environ["RUN_NAME"], os.environ["SWEEP_NAME"], int(os.environ["JOB_TIME_SEC"])
    checkpoint = Path(os.environ["WORKING_DIR"], "checkpoints", name, "step")

    step = int(checkpoint.read_text()) if checkpoint.exists() else 0
    print(f"{name} ({sweep}) begins at step {step}, and has {seconds} s")
    deadline = time.monotonic() + seconds
    while step < steps:
        time.sleep(1)  # Stands for the cost of a real step.
        step += 1
        if time.monotonic() >= deadline:
            break
    if os.environ.get("SLURM_PROCID", "0") == "0":
        save(checkpoint, step)
        print(f"saved at step {step} of {steps}")


if __name__ == "__main__":
    main()
