"""Each rank cleans its share of some simulated readings, and writes it as one shard."""

import csv
import os
import random
import sys
from pathlib import Path

READINGS = 5000


def readings(seed):
    """They follow y = 3x + 2, but one in ten is a sensor's error code."""
    generator = random.Random(seed)
    for _ in range(READINGS):
        x = generator.uniform(-1, 1)
        yield x, -999 if generator.random() < 0.1 else 3 * x + 2 + generator.gauss(0, 0.1)


rank, folder = int(os.environ["RANK"]), Path(sys.argv[1])
rows = [(x, y) for x, y in readings(rank) if y != -999]
folder.mkdir(parents=True, exist_ok=True)
with open(folder / f"shard-{rank}.csv", "w", newline="") as file:
    csv.writer(file).writerows(rows)
print(f"kept {len(rows)} of {READINGS} readings")
