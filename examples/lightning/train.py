"""Fit a line with Lightning, through any number of time limits. With --requeue, Lightning's own handler saves."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import lightning
import torch
from lightning.pytorch.strategies import DDPStrategy
from torch import nn

STEPS = 120
STEP_SECONDS = float(os.environ.get("STEP_SECONDS", "1"))  # Stands for the cost of a real step.
CHECKPOINT = Path(f"node-{os.environ.get('NODE_RANK', '0')}.ckpt")


class Line(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.Linear(1, 1)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.001, momentum=0.9)

    def train_dataloader(self) -> Iterator[torch.Tensor]:
        # Lightning restores the step, but would take the epoch's batches from the first again.
        for step in range(self.global_step, STEPS):
            torch.manual_seed(step * self.trainer.world_size + self.global_rank)
            yield torch.randn(8, 1)

    def on_train_start(self) -> None:
        ranks = self.trainer.strategy.reduce(torch.tensor(1), reduce_op="sum")
        self.print(f"{int(ranks)} ranks begin at step {self.global_step}")

    def training_step(self, x: torch.Tensor) -> torch.Tensor:
        time.sleep(STEP_SECONDS)
        return nn.functional.mse_loss(self.layer(x), 3 * x + 2)


class SaveOnEachNode(DDPStrategy):
    """Every rank reads the checkpoint, and plain hosts share no JOB_DIR. On Slurm, DDPStrategy would do."""

    def save_checkpoint(self, checkpoint: dict, filepath: Path, storage_options: object = None) -> None:
        if self.is_global_zero or (self.local_rank == 0 and Path(filepath) == CHECKPOINT):
            self.checkpoint_io.save_checkpoint(checkpoint, filepath, storage_options)


class StopAtWarning(lightning.Callback):
    """Save between two steps. Ranks that save from within a signal's handler may be in different steps, and hang."""

    def __init__(self, requeues: bool) -> None:
        self.requeues = requeues
        self.is_warned = False

    def on_train_start(self, *_: object) -> None:
        self.lightnings_handler = signal.signal(signal.SIGUSR1, self.hear)

    def hear(self, *_: object) -> None:
        self.is_warned = True

    def on_train_batch_end(self, trainer: lightning.Trainer, model: Line, *_: object) -> None:
        if trainer.global_step < STEPS and trainer.strategy.reduce_boolean_decision(self.is_warned, all=False):
            model.print(f"stopped at step {trainer.global_step}")
            if self.requeues:
                self.lightnings_handler(signal.SIGUSR1, None)
            else:
                trainer.save_checkpoint(CHECKPOINT)
            trainer.should_stop = True


def main() -> None:
    torch.manual_seed(0)
    model = Line()
    trainer = lightning.Trainer(  # jobyard gives it num_nodes and devices.
        accelerator="cpu",
        strategy=SaveOnEachNode(),
        callbacks=[StopAtWarning(requeues="--requeue" in sys.argv)],
        max_steps=STEPS,
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=False,
    )
    # After a requeue, Lightning finds its own hpc_ckpt_N.ckpt.
    trainer.fit(model, ckpt_path=CHECKPOINT if CHECKPOINT.exists() else None)
    if trainer.global_step == STEPS:
        model.print(f"finished at step {STEPS} with slope {model.layer.weight.item():.6f}")
        Path(os.environ["JOB_DONE_FILE"]).touch()


if __name__ == "__main__":
    main()
