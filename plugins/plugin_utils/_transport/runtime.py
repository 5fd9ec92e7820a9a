"""The zipapp that answers calls and supervises runs. A run keeps its own, so an upgrade never changes it."""

from __future__ import annotations

import hashlib
import io
import zipfile
from functools import cache
from pathlib import Path

_SOURCES = Path(__file__).parents[2] / "module_utils"


def _contents() -> dict[str, bytes]:
    contents = {"__main__.py": b"from jobyard._runtime.main import main\nmain()\n", "jobyard/__init__.py": b""}
    for path in sorted(_SOURCES.rglob("*.py")):
        name = f"jobyard{str(path).removeprefix(str(_SOURCES))}"
        contents[f"{name.rpartition('/')[0]}/__init__.py"] = b""
        contents[name] = path.read_bytes()
    return contents


# At import, so that Ansible's forks inherit them.
_CONTENTS = _contents()
DIGEST = hashlib.sha256(b"".join(name.encode() + text for name, text in _CONTENTS.items())).hexdigest()[:16]


@cache
def packed_sources() -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in _CONTENTS.items():
            archive.writestr(name, content)
    return buffer.getvalue()
