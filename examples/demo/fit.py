"""Fit a line by data-parallel gradient descent. Each rank sees only its own stretch of the points."""

from __future__ import annotations

import json
import os
import random
import socket
import struct
import time
from pathlib import Path

RANK = int(os.environ["RANK"])
WORLD_SIZE = int(os.environ["WORLD_SIZE"])
MASTER = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
POINTS_PER_RANK = 20_000
STEPS = 90
LEARNING_RATE = 0.1
MESSAGE = struct.Struct("!3d")


def connect() -> list[socket.socket]:
    """Rank 0 gets a socket to every other rank, and they get one to rank 0."""
    if RANK == 0:
        with socket.create_server(MASTER) as server:
            return [server.accept()[0] for _ in range(WORLD_SIZE - 1)]
    while True:
        try:
            return [socket.create_connection(MASTER)]
        except ConnectionRefusedError:
            time.sleep(0.05)  # Rank 0 is not listening yet.


def receive(peer: socket.socket) -> tuple[float, ...]:
    return MESSAGE.unpack(peer.recv(MESSAGE.size, socket.MSG_WAITALL))


def average(values: tuple[float, ...], peers: list[socket.socket]) -> tuple[float, ...]:
    """An all-reduce: every rank gives its values, and gets their means over all ranks."""
    if RANK != 0:
        peers[0].sendall(MESSAGE.pack(*values))
        return receive(peers[0])
    rows = [values, *map(receive, peers)]
    means = tuple(sum(row[column] for row in rows) / WORLD_SIZE for column in range(len(values)))
    for peer in peers:
        peer.sendall(MESSAGE.pack(*means))
    return means


def loss_and_gradient(points: list[tuple[float, float]], slope: float, intercept: float) -> tuple[float, ...]:
    loss = by_slope = by_intercept = 0.0
    for x, y in points:
        error = slope * x + intercept - y
        loss += error * error
        by_slope += 2 * error * x
        by_intercept += 2 * error
    return loss / len(points), by_slope / len(points), by_intercept / len(points)


def main() -> None:
    random.seed(RANK)
    low, high = (2 * edge / WORLD_SIZE - 1 for edge in (RANK, RANK + 1))
    inputs = [random.uniform(low, high) for _ in range(POINTS_PER_RANK)]
    points = [(x, 3 * x + 2 + random.gauss(0, 0.1)) for x in inputs]
    print(f"{len(points)} noisy points of y = 3x + 2, with x from {low:.2f} to {high:.2f}", flush=True)

    peers = connect()
    slope = intercept = 0.0
    for step in range(1, STEPS + 1):
        own = loss_and_gradient(points, slope, intercept)
        loss, by_slope, by_intercept = average(own, peers)
        slope -= LEARNING_RATE * by_slope
        intercept -= LEARNING_RATE * by_intercept
        if step % 30 == 0:
            print(f"step {step}: loss {own[0]:.4f} here, {loss:.4f} over all ranks", flush=True)

    if RANK == 0:
        print(f"{WORLD_SIZE} ranks agree on y = {slope:.2f}x + {intercept:.2f}")
        result = {"slope": slope, "intercept": intercept, "loss": loss, "world_size": WORLD_SIZE}
        Path("result.json").write_text(json.dumps(result, indent=2) + "\n")


if __name__ == "__main__":
    main()
