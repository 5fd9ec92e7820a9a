"""Fit a line with Hugging Face's accelerate, on any number of ranks."""

import torch
from accelerate import Accelerator
from torch import nn
from torch.utils.data import DataLoader

EPOCHS = 20


def main() -> None:
    accelerator = Accelerator()
    ranks = accelerator.reduce(torch.tensor(1, device=accelerator.device), "sum")
    accelerator.print(f"{int(ranks)} ranks begin")

    torch.manual_seed(0)
    line = nn.Linear(1, 1)
    model, optimizer, batches = accelerator.prepare(
        line, torch.optim.SGD(line.parameters(), lr=0.1), DataLoader(torch.randn(128, 1), batch_size=8)
    )
    for _ in range(EPOCHS):
        for x in batches:
            optimizer.zero_grad()
            accelerator.backward(nn.functional.mse_loss(model(x), 3 * x + 2))
            optimizer.step()

    accelerator.print(f"y = {line.weight.item():.2f}x + {line.bias.item():.2f}")
    accelerator.end_training()


if __name__ == "__main__":
    main()
