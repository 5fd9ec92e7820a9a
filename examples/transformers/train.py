"""Teach a tiny GPT-2 to count with the Hugging Face Trainer, through any number of time limits."""

import os
import signal
import time
from pathlib import Path

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments, set_seed
from transformers.trainer_utils import get_last_checkpoint

STEPS = 120
STEP_SECONDS = float(os.environ.get("STEP_SECONDS", "1"))  # Stands for the cost of a real step.
TOKENS = 64
OUTPUT = Path("output")  # Rank 0 writes it and every rank reads it, so the nodes must share it.


def total(value: int, trainer: Trainer) -> int:
    """The sum of a number over all ranks."""
    return int(trainer.accelerator.reduce(torch.tensor(value, device=trainer.args.device), "sum"))


class StopAtWarning(TrainerCallback):
    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer
        self.is_warned = False
        signal.signal(signal.SIGUSR1, self.hear)

    def hear(self, *_: object) -> None:
        self.is_warned = True

    def on_step_end(self, args, state, control, **_) -> None:
        # The warning may reach two ranks in different steps, so they agree on where to stop.
        if total(self.is_warned, self.trainer):
            control.should_save = control.should_training_stop = True


class Progress(TrainerCallback):
    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer

    def on_train_begin(self, args, state, control, **_) -> None:
        ranks = total(1, self.trainer)
        if state.is_world_process_zero:
            print(f"{ranks} ranks begin at step {state.global_step}")

    def on_step_begin(self, args, state, control, **_) -> None:
        time.sleep(STEP_SECONDS)


def main() -> None:
    set_seed(0)
    config = GPT2Config(
        vocab_size=TOKENS, n_positions=8, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0
    )
    model = GPT2LMHeadModel(config)
    counts = [torch.arange(first, first + 8) for first in range(TOKENS - 8)]
    arguments = TrainingArguments(
        output_dir=str(OUTPUT),
        max_steps=STEPS,
        per_device_train_batch_size=4,
        learning_rate=0.003,
        ddp_find_unused_parameters=False,
        dataloader_pin_memory=torch.cuda.is_available(),
        disable_tqdm=True,
        report_to=[],
    )
    trainer = Trainer(model, arguments, train_dataset=[{"input_ids": each, "labels": each} for each in counts])
    trainer.add_callback(StopAtWarning(trainer))
    trainer.add_callback(Progress(trainer))
    trainer.train(resume_from_checkpoint=get_last_checkpoint(OUTPUT) if OUTPUT.is_dir() else None)

    step = trainer.state.global_step
    if trainer.is_world_process_zero() and step < STEPS:
        print(f"stopped at step {step}")
    elif trainer.is_world_process_zero():
        batch = torch.stack(counts).to(model.device)
        print(f"finished at step {step} with loss {model.eval()(batch, labels=batch).loss.item():.6f}")
        Path(os.environ["JOB_DONE_FILE"]).touch()
    trainer.accelerator.end_training()


if __name__ == "__main__":
    main()
