"""Compute pi by slow integration. At jobyard's warning, save the state and exit; the next attempt reads it."""

import json
import os
import signal
import threading
import time
from pathlib import Path

STEPS = 250
CHECKPOINT = Path(os.environ["JOB_DIR"], "checkpoint.json")


def main() -> None:
    warned = threading.Event()
    signal.signal(signal.SIGUSR1, lambda *_: warned.set())
    step, total = json.loads(CHECKPOINT.read_text()) if CHECKPOINT.exists() else (0, 0.0)
    print(f"attempt {os.environ['JOB_ATTEMPT']} begins at step {step}")
    while step < STEPS and not warned.is_set():
        total += 4 / (1 + ((step + 0.5) / STEPS) ** 2) / STEPS
        step += 1
        time.sleep(0.1)  # Stands for the cost of a real step.

    # A rename is whole or not at all, so a kill cannot leave half a checkpoint.
    draft = CHECKPOINT.with_suffix(".draft")
    draft.write_text(json.dumps([step, total]))
    draft.replace(CHECKPOINT)
    if step < STEPS:
        print(f"warned: saved at step {step}")
        return
    print(f"pi is about {total:.5f}")
    Path("result.json").write_text(json.dumps({"pi": total}))
    Path(os.environ["JOB_DONE_FILE"]).touch()


if __name__ == "__main__":
    main()
