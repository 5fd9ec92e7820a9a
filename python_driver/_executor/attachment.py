"""The file of a batch's calls: their pickles, then a zip of the code that makes them. Python runs it as it is."""

import hashlib
import json
import os
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from .._errors import InvalidJob
from .pickling import Pickler

MOST_BYTES = 16 << 30  # Of a function, of a call's arguments, and of a result.
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
# Positional and keyword arguments.
Arguments = tuple[Sequence[object], dict[str, object]]


class Pickled(NamedTuple):
    offset: int
    has_code: bool


class Attachment:
    def __init__(self, folder: Path, are_chunks: bool = False) -> None:
        descriptor, path = tempfile.mkstemp(dir=folder)
        self.path = Path(path)
        self._file = open(descriptor, "w+b")  # noqa: SIM115
        self._are_chunks = are_chunks
        self._calls: dict[str, tuple[int, int, bool]] = {}
        self._pickles: dict[bytes, Pickled] = {}

    def add_pickle(self, value: object) -> Pickled:
        """One that is already there is not kept twice."""
        self._offset, self._digest = self._file.tell(), hashlib.sha256()
        pickler = Pickler(self)
        try:
            pickler.dump(value)
            pickler.dump(dict(pickler.of_script))  # It only refers to parts of the first.
        except BaseException:
            self._file.seek(self._offset)
            raise
        pickled = self._pickles.setdefault(self._digest.digest(), Pickled(self._offset, pickler.has_code))
        if pickled.offset != self._offset:
            self._file.seek(self._offset)
        return pickled

    def write(self, data: Any) -> None:
        """For the pickler."""
        data = data.raw() if hasattr(data, "raw") else data  # An array in Fortran's order is no plain buffer.
        if self._file.tell() - self._offset + len(data) > MOST_BYTES:
            raise InvalidJob(
                f"A function, and a call's arguments, may have {MOST_BYTES >> 30} GiB. Pass a path instead."
            )
        self._digest.update(data)
        self._file.write(data)

    def add_call(self, key: str, function: Pickled, arguments: list[Arguments]) -> None:
        pickled = self.add_pickle(arguments)
        self._calls[key] = function.offset, pickled.offset, function.has_code or pickled.has_code

    def finish(self, workdir: Path | None) -> None:
        index = {"calls": self._calls, "are_chunks": self._are_chunks, "python": PYTHON, "most_bytes": MOST_BYTES}
        with self._file:
            self._file.truncate()
            # The zip's own offsets have to start at 0, since Python before 3.13 imports from none beyond 4 GiB.
            with tempfile.SpooledTemporaryFile(1 << 24) as tail:
                with zipfile.ZipFile(tail, "w") as archive:
                    archive.writestr("__main__.py", (resources.files(__package__) / "worker.py").read_bytes())
                    for source in Path(cloudpickle.__file__).parent.glob("*.py"):
                        archive.writestr(f"cloudpickle/{source.name}", source.read_bytes())
                    archive.writestr("index.json", json.dumps({**index, "import_paths": _import_paths(workdir)}))
                tail.seek(0)
                self._file.write(tail.read())

    def discard(self) -> None:
        self._file.close()
        self.path.unlink(missing_ok=True)


def _import_paths(workdir: Path | None) -> list[str]:
    """The folders of `workdir` from which the script imports, such as its own."""
    if workdir is None:
        return []
    prefix = Path(sys.prefix).resolve()
    folders = [Path(each or os.curdir).resolve() for each in sys.path]
    own = [folder for folder in folders if folder.is_relative_to(workdir) and not folder.is_relative_to(prefix)]
    return list(dict.fromkeys([*(str(folder.relative_to(workdir)) for folder in own), "."]))
