"""Fit a linear model with Paddle's DataParallel.

In each rank's data only one feature varies, so no rank can learn the other weights but from its peers' gradients.
"""

import json
from pathlib import Path

import paddle
from paddle import distributed, nn

SAMPLES = 256
STEPS = 60


def main() -> None:
    distributed.init_parallel_env()
    rank, world_size = distributed.get_rank(), distributed.get_world_size()
    paddle.seed(rank)

    true_weights = paddle.arange(1, world_size + 1, dtype="float32").unsqueeze(1)
    features = paddle.randn([SAMPLES, 1]) * paddle.eye(world_size)[rank]
    targets = features @ true_weights

    model = nn.Linear(world_size, 1, weight_attr=nn.initializer.Constant(0.0), bias_attr=False)
    replica = paddle.DataParallel(model)
    # Averaging divides each weight's gradient by the number of ranks.
    optimizer = paddle.optimizer.SGD(learning_rate=0.1 * world_size, parameters=replica.parameters())
    for step in range(1, STEPS + 1):
        loss = nn.functional.mse_loss(replica(features), targets)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        if step % 20 == 0:
            print(f"step {step}: loss {loss.item():.2e}", flush=True)

    weights = model.weight.flatten().tolist()
    print("weights:", *(f"{weight:.3f}" for weight in weights))
    if rank == 0:
        max_error = (model.weight - true_weights).abs().max().item()
        metrics = {"weights": weights, "max_error": max_error, "world_size": world_size}
        Path("metrics.json").write_text(json.dumps(metrics, indent=2) + "\n")


if __name__ == "__main__":
    main()
