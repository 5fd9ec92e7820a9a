"""The first code that a target's Python gets, as text on stdin. It finds or receives the runtime, and starts it.

The runtime is imported from memory. So a host without a store gets no file, and a pipe outlives its store's removal.
"""

from __future__ import annotations

import gc
import importlib
import io
import marshal
import os
import sys
import zipfile
from importlib.machinery import ModuleSpec
from types import ModuleType

NEEDS_RUNTIME = b"\njobyard-needs-runtime\n"
SIZE_BYTES = 4
_PYC_HEADER_BYTES = 16


class Importer:
    def __init__(self, archive: bytes, path: str) -> None:
        self._zip = zipfile.ZipFile(io.BytesIO(archive))
        self._names = set(self._zip.namelist())
        self._path = path

    def _file_of(self, module: str) -> str | None:
        stem = module.replace(".", "/")
        return next((name for name in (f"{stem}/__init__.py", f"{stem}.py") if name in self._names), None)

    def find_spec(self, module: str, _path: object = None, _target: object = None) -> ModuleSpec | None:
        name = self._file_of(module)
        if name is None:
            return None
        return ModuleSpec(module, self, origin=name, is_package=name.endswith("/__init__.py"))  # type: ignore[arg-type]

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = str(self._file_of(module.__name__))
        module.__file__ = f"{self._path}/{name}"
        if f"{name}c" in self._names:
            code = marshal.loads(self._zip.read(f"{name}c")[_PYC_HEADER_BYTES:])
        else:
            code = compile(self._zip.read(name), name, "exec", dont_inherit=True)
        exec(code, module.__dict__)


def installed_path(digest: str, home: str | None) -> str:
    """As `Store` has it, which cannot be imported yet."""
    store = os.path.expanduser(home or os.environ.get("JOBYARD_HOME") or ".jobyard")
    return os.path.join(os.path.expanduser("~"), store, "runtime", f"{digest}-{sys.implementation.cache_tag}.pyz")


def _installed(path: str) -> bytes:
    """Empty unless it is whole, and the user's own: under become, the home may be another's."""
    try:
        with open(path, "rb") as file:
            archive = file.read() if os.fstat(file.fileno()).st_uid == os.geteuid() else b""
    except OSError:
        return b""
    return archive if archive[-22:].startswith(b"PK\x05\x06") else b""


def _read(size: int) -> bytes:
    """No further, since what follows is the server's."""
    data = b""
    while len(data) < size:
        piece = os.read(0, size - len(data))
        if not piece:
            sys.exit(1)
        data += piece
    return data


def _received() -> bytes:
    return _read(int.from_bytes(_read(SIZE_BYTES), "big"))


def main(digest: str, home: str | None, is_one_request: bool) -> None:
    path = installed_path(digest, home)
    archive = _received() or _installed(path)
    if not archive:
        os.write(1, NEEDS_RUNTIME)
        if is_one_request:
            return
        archive = _received()
    sys.meta_path.insert(0, Importer(archive, path))
    gc.disable()  # Importing makes many objects and little garbage.
    server = importlib.import_module("jobyard._runtime.server")
    gc.freeze()
    gc.enable()
    server.serve({"digest": digest, "sources": archive}, home, is_one_request)
