"""The user's own modules that a call may import. Nodes may read them from a shared disk, and not from `workdir`."""

import dis
import hashlib
import importlib.machinery
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator
from pathlib import Path


class OwnModules:
    """It imports none of them, and reads each once."""

    def __init__(self) -> None:
        self._digests: dict[str, bytes] = {}

    def digest_of(self, name: str) -> bytes:
        """Of a module with all that it imports. Empty for one that is installed, or Python's own."""
        if name not in self._digests:
            sources: dict[str, bytes] = {}
            waiting, seen = [name], set()
            while waiting:
                each = waiting.pop()
                path = None if each in seen else _own_file(each)
                seen.add(each)
                if path:
                    sources[each] = path.read_bytes()
                    package = each if path.stem == "__init__" else each.rpartition(".")[0]
                    waiting += [package, each.rpartition(".")[0], *_imported_by(sources[each], package)]
            self._digests[name] = b"".join(hashlib.sha256(sources[each]).digest() for each in sorted(sources))
        return self._digests[name]


def instructions_of(code: types.CodeType) -> Iterator[dis.Instruction]:
    """With those of the functions and classes inside it."""
    yield from (each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from instructions_of(constant)


def imports_in(code: types.CodeType, package: str) -> Iterator[str]:
    """Of `from a import b`, both a and a.b, which may be a module too."""
    instructions = list(instructions_of(code))
    for level, names, each in zip(instructions, instructions[1:], instructions[2:], strict=False):
        if each.opname == "IMPORT_NAME":
            base = package.rsplit(".", level.argval - 1)[0] if level.argval else ""
            module = ".".join(filter(None, [base, each.argval]))
            yield from (module, *(f"{module}.{name}" for name in names.argval or ()))


def _imported_by(source: bytes, package: str) -> Iterable[str]:
    try:
        return imports_in(compile(source, "", "exec", dont_inherit=True), package)
    except (SyntaxError, ValueError):  # It is compiled code, or nothing can import it.
        return ()


def _own_file(name: str) -> Path | None:
    file = None if name in ("", "__main__") else getattr(_spec_of(name), "origin", None)
    if not file:
        return None
    path = Path(file)
    is_installed = {"site-packages", "dist-packages"} & set(path.parts) or path.is_relative_to(
        sysconfig.get_path("stdlib")
    )
    return path if path.is_file() and not is_installed else None


def _spec_of(name: str) -> importlib.machinery.ModuleSpec | None:
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    parent, _, last = name.rpartition(".")
    folders = getattr(_spec_of(parent), "submodule_search_locations", None) if parent else sys.path
    return importlib.machinery.PathFinder.find_spec(last, list(folders)) if folders else None
