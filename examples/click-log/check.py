"""Fail unless this run has written all the records, and the same ones as every other engine."""

import hashlib
import os
import sys
from pathlib import Path

import records

engine, displays = os.environ["ENGINE"], int(os.environ["DISPLAYS"])
files = [sorted(records.read(path)) for path in sorted(records.FOLDER.iterdir())]
found = f"{sum(map(len, files))} records in {len(files)} files"
if found != f"{displays} records in {records.FILES} files":
    sys.exit(f"{engine} wrote {found}, not {displays} in {records.FILES}")

digest = hashlib.sha256(repr(files).encode()).hexdigest()
digests = Path("digests")
digests.mkdir(exist_ok=True)
others = [path for path in sorted(digests.iterdir()) if path.name != engine]
(digests / engine).write_text(digest)
for other in others:
    if other.read_text() != digest:
        sys.exit(f"{engine} and {other.name} wrote different records")
print(found + "".join(f", the same as {other.name}'s" for other in others))
