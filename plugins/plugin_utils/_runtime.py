"""The zipapp that supervises a run on the target. A run keeps its own, so an upgrade never changes a running job."""

from __future__ import annotations

import base64
import io
import zipfile
from functools import cache
from pathlib import Path

_SOURCES = Path(__file__).parent.parent / "module_utils"


@cache
def packed_runtime() -> str:
    contents = {"__main__.py": b"from jobyard._runtime.main import main\nmain()\n", "jobyard/__init__.py": b""}
    for path in sorted(_SOURCES.rglob("*.py")):
        contents[f"jobyard/{path.parent.relative_to(_SOURCES)}/__init__.py"] = b""
        contents[f"jobyard/{path.relative_to(_SOURCES)}"] = path.read_bytes()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in contents.items():
            # A bare ZipInfo has a fixed date, so the same sources give the same bytes.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return base64.b64encode(buffer.getvalue()).decode()
