"""Fit a line with DistributedDataParallel under torchrun, through any number of time limits."""

import os
import signal
import threading
import time
from pathlib import Path

import torch
from torch import distributed, nn

STEPS = 120
STEP_SECONDS = float(os.environ.get("STEP_SECONDS", "1"))  # Stands for the cost of a real step.
CHECKPOINT = Path("checkpoint.pt")


def total(value: int) -> int:
    """The sum of a number over all ranks."""
    tensor = torch.tensor(value)
    distributed.all_reduce(tensor)
    return int(tensor)


def say(line: str) -> None:
    if distributed.get_rank() == 0:
        print(line)


def restore(model: nn.Module, optimizer: torch.optim.Optimizer) -> int:
    """Return the number of steps done. Rank 0 sends the checkpoint, since the nodes may share no file system."""
    message = [torch.load(CHECKPOINT) if distributed.get_rank() == 0 and CHECKPOINT.exists() else None]
    distributed.broadcast_object_list(message)
    if not (state := message[0]):
        return 0
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    return state["step"]


def save(model: nn.Module, optimizer: torch.optim.Optimizer, step: int) -> None:
    if distributed.get_rank() == 0:
        draft = CHECKPOINT.with_suffix(".draft")
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}, draft)
        draft.replace(CHECKPOINT)  # A kill cannot leave half a checkpoint.
    distributed.barrier()


def main() -> None:
    warned = threading.Event()
    signal.signal(signal.SIGUSR1, lambda *_: warned.set())
    distributed.init_process_group("gloo")
    torch.manual_seed(0)
    model = nn.parallel.DistributedDataParallel(nn.Linear(1, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)
    step = restore(model, optimizer)
    say(f"{total(1)} ranks begin at step {step}")

    # The warning may reach two ranks in different steps, so they agree on where to stop.
    while step < STEPS and not total(warned.is_set()):
        torch.manual_seed(step * distributed.get_world_size() + distributed.get_rank())
        x = torch.randn(8, 1)
        optimizer.zero_grad()
        nn.functional.mse_loss(model(x), 3 * x + 2).backward()
        optimizer.step()
        time.sleep(STEP_SECONDS)
        step += 1

    save(model, optimizer, step)
    if step < STEPS:
        # Exit with 0. torchrun would take 75 for a failure, and kill the workers that are still saving.
        say(f"stopped at step {step}")
    else:
        say(f"finished at step {step} with slope {model.module.weight.item():.6f}")
        Path(os.environ["JOB_DONE_FILE"]).touch()
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
