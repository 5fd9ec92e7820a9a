"""Train a classifier of handwritten digits with DistributedDataParallel, on any number of ranks."""

import json
from pathlib import Path

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import distributed, nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

EPOCHS = 10
GLOBAL_BATCH = 128


def load() -> tuple[TensorDataset, TensorDataset]:
    pixels, labels = load_digits(return_X_y=True)
    digits = TensorDataset(torch.tensor(pixels / 16, dtype=torch.float32), torch.tensor(labels))
    train, test = train_test_split(range(len(digits)), test_size=0.2, stratify=labels, random_state=0)
    return TensorDataset(*digits[train]), TensorDataset(*digits[test])


def fit(model: nn.Module, train: TensorDataset) -> None:
    replica = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.Adam(replica.parameters(), lr=0.01)
    sampler = DistributedSampler(train)
    batches = DataLoader(train, batch_size=max(1, GLOBAL_BATCH // distributed.get_world_size()), sampler=sampler)
    for epoch in range(1, EPOCHS + 1):
        sampler.set_epoch(epoch)
        total = 0.0
        for pixels, labels in batches:
            loss = nn.functional.cross_entropy(replica(pixels), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        if epoch % 2 == 0:
            print(f"epoch {epoch}: loss {total / len(batches):.3f} on {len(sampler)} images", flush=True)


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    distributed.init_process_group("gloo")  # Reads RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT.

    train, test = load()
    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
    fit(model, train)

    if distributed.get_rank() == 0:
        pixels, labels = test.tensors
        accuracy = (model(pixels).argmax(dim=1) == labels).float().mean().item()
        print(f"accuracy {accuracy:.1%} on {len(test)} held-out images")
        torch.save(model.state_dict(), "model.pt")
        metrics = {"accuracy": accuracy, "world_size": distributed.get_world_size()}
        Path("metrics.json").write_text(json.dumps(metrics, indent=2) + "\n")
    distributed.barrier()
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
