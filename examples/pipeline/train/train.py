"""Fits a line to the prepared shards by gradient descent."""

import csv
import json
import sys
from pathlib import Path

shards = sorted(Path(sys.argv[1]).glob("shard-*.csv"))
if not shards:
    sys.exit(f"There are no shards in {sys.argv[1]}. Do both clusters mount it?")
rows = [(float(x), float(y)) for shard in shards for x, y in csv.reader(shard.read_text().splitlines())]

slope = intercept = 0.0
for _ in range(50):
    errors = [(slope * x + intercept - y, x) for x, y in rows]
    slope -= sum(error * x for error, x in errors) / len(rows)
    intercept -= sum(error for error, _ in errors) / len(rows)

Path("model.json").write_text(json.dumps({"slope": slope, "intercept": intercept, "shards": len(shards)}))
print(f"y = {slope:.2f}x + {intercept:.2f}, from {len(rows)} readings")
