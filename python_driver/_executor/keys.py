"""The key of a named executor's call: a digest of all that would be pickled, which is the same in a new process.

Pickled bytes are not. They hold the order of sets, random ids of classes, the names of notebook cells, and addresses.
"""

import copy
import copyreg
import hashlib
import inspect
import io
import marshal
import pickle
import sys
import types
import typing
from collections import ChainMap
from collections.abc import Iterator
from typing import Any

import cloudpickle

from .._errors import InvalidJob
from .own_modules import OwnModules, imports_in, instructions_of
from .pickling import own_reduction

_PLAIN = {type(None), bool, int, float, complex, str, bytes}
_PLAIN_AT_ONCE = 4096
_LARGEST_CHECKED = 1 << 20
# These follow from the rest of a class. Some appear only when they are first needed, and pydantic's hold addresses.
_DERIVED = {
    *("__dict__", "__weakref__", "__doc__", "__slotnames__", "__firstlineno__", "__static_attributes__", "_abc_impl"),
    *("__annotations__", "__annotations_cache__", "__annotate_func__", "__signature__"),
    *("__pydantic_core_schema__", "__pydantic_validator__", "__pydantic_serializer__", "__pydantic_parent_namespace__"),
    "__pydantic_setattr_handlers__",
}
_CODE_PARTS = (
    *("co_code", "co_consts", "co_names", "co_varnames", "co_freevars", "co_cellvars", "co_exceptiontable"),
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount", "co_flags", "co_name"),
)


class Keys:
    """It remembers what it has learnt of modules and types, so one serves many calls."""

    def __init__(self) -> None:
        self.pickler = cloudpickle.Pickler(io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        self.checked_types: set[type] = set()
        self.modules = OwnModules()

    def of(self, value: object) -> str:
        try:
            return _Digest(self).of(value).hex()[:32]
        except RecursionError:
            raise _no_key("it is nested too deeply") from None


class _Digest:
    def __init__(self, keys: Keys, outer: "_Digest | None" = None) -> None:
        self._keys = keys
        self._hash = hashlib.sha256()
        self._size = 0
        # By id, each object's number. It keeps the object, or a temporary one's id would be used again.
        self._seen: ChainMap[int, tuple[int, object]] = outer._seen.new_child() if outer else ChainMap()
        self._count: int = outer._count if outer else 0
        self._open: set[int] = set()  # The objects that hold the one that is being added.
        self._around: set[int] = outer._around | outer._open if outer else set()  # Those that hold the sets around it.
        self._sets_around: int = outer._sets_around + 1 if outer else 0

    def of(self, value: object) -> bytes:
        self._add(value)
        return self._hash.digest()

    def _write(self, tag: str, data: bytes | memoryview = b"") -> None:
        self._hash.update(f"{tag} {len(data)} ".encode())
        self._hash.update(data)
        self._size += len(data) + 1

    def _add(self, value: Any) -> None:
        kind = type(value)
        if kind in (bytes, bytearray):
            self._write(kind.__name__, value)
        elif kind is pickle.PickleBuffer:
            self._write("buffer", value.raw())
        elif kind in _PLAIN:
            self._write("plain", marshal.dumps(value, 2))  # Later versions tell which strings are one object.
        elif kind is tuple:
            self._add_row("tuple", value)
        elif kind is types.CodeType:
            self._add_row("code", [getattr(value, part) for part in _CODE_PARTS])
        elif self._sets_around > 1 and id(value) in self._around and not isinstance(value, type | types.FunctionType):
            # Each member is digested by itself, so a graph would be walked along all its paths.
            raise _no_key("its objects lead to each other through sets, which have no order. Use lists")
        elif id(value) in self._seen:
            self._write(f"again {self._seen[id(value)][0]}")
        else:
            self._seen[id(value)], self._count = (self._count, value), self._count + 1
            self._open.add(id(value))
            self._add_new(value)
            self._open.remove(id(value))

    def _add_row(self, tag: str, items: list[Any] | tuple[Any, ...]) -> None:
        self._write(f"{tag} {len(items)}")
        for start in range(0, len(items), _PLAIN_AT_ONCE):
            part = items[start : start + _PLAIN_AT_ONCE]
            if set(map(type, part)) <= _PLAIN - {bytes}:
                self._write("row", marshal.dumps(part, 2))
            else:
                for item in part:
                    self._add(item)

    def _add_new(self, value: Any) -> None:
        kind = type(value)
        if kind is list:
            self._add_row("list", value)
        elif kind is dict:
            self._add_row("keys", list(value))
            self._add_row("values", list(value.values()))
        elif isinstance(value, set | frozenset):
            self._add_set(value)
        elif isinstance(value, types.ModuleType) and not self._is_module_by_value(value):
            self._write(f"module {value.__name__}", self._keys.modules.digest_of(value.__name__))
        elif isinstance(value, type | types.FunctionType):
            self._add_definition(value)
        elif isinstance(value, typing.TypeVar):
            self._write(f"type variable {value.__name__}")
        elif kind.__module__ == "torch.storage":  # Its pickle holds its address.
            self._add(_bytes_of_storage(value))
        elif (kind.__module__, kind.__name__) == ("pydantic._internal._decorators", "Decorator"):
            self._add_row("validator", [value.cls_var_name, value.info])  # It also has its class's address.
        elif (kind.__module__, kind.__name__) == ("numpy", "ndarray") and value.dtype.names:
            # Between its fields lie bytes that nobody has written.
            self._add_row("fields", [value.dtype, *(value[name] for name in value.dtype.names)])
        else:
            self._add_object(value)

    def _is_module_by_value(self, module: types.ModuleType) -> bool:
        return bool(self._keys.pickler.dispatch_table[types.ModuleType](module)[1] != (module.__name__,))

    def _add_set(self, members: set[Any] | frozenset[Any]) -> None:
        self._add_row("set", [type(members), getattr(members, "__dict__", None)])
        self._write("members", b"".join(sorted(_Digest(self._keys, self).of(member) for member in members)))

    def _add_definition(self, value: type | types.FunctionType) -> None:
        self._write(f"definition {value.__module__} {value.__qualname__}")
        if self._keys.pickler.reducer_override(value) is NotImplemented or value.__module__ == "builtins":
            self._write("by name", self._keys.modules.digest_of(value.__module__))
        elif isinstance(value, type):
            attributes = {name: each for name, each in sorted(vars(value).items()) if name not in _DERIVED}
            self._add_row(
                "class", [type(value), value.__bases__, _doc_of(value), inspect.get_annotations(value), attributes]
            )
        else:
            self._add_function(value)

    def _add_function(self, function: types.FunctionType) -> None:
        code, namespace = function.__code__, function.__globals__
        reading = (
            each for each in instructions_of(code) if each.opname.endswith("_GLOBAL") or each.opname == "LOAD_NAME"
        )
        used = {name: namespace[name] for name in sorted({each.argval for each in reading} & namespace.keys())}
        imported = list(map(self._keys.modules.digest_of, imports_in(code, namespace.get("__package__") or "")))
        signature = function.__defaults__, function.__kwdefaults__, function.__annotations__
        self._add_row(
            "copied", [code, signature, function.__doc__, function.__closure__, vars(function), used, imported]
        )

    def _add_object(self, value: Any) -> None:
        kind, size_before = type(value), self._size
        reducer = self._keys.pickler.dispatch_table.get(kind)
        reduced = own_reduction(value) or (reducer(value) if reducer else value.__reduce_ex__(pickle.HIGHEST_PROTOCOL))
        if isinstance(reduced, str):
            module = getattr(value, "__module__", None) or ""
            self._write(f"global {module} {reduced}", self._keys.modules.digest_of(module))
            return
        self._add_row("object", [list(part) if isinstance(part, Iterator) else part for part in reduced])
        is_small = self._size - size_before <= _LARGEST_CHECKED
        if is_small and kind not in self._keys.checked_types and _has_own_pickling(kind):
            self._keys.checked_types.add(kind)
            if not self._is_like_its_copy(value):
                self._keys.checked_types.remove(kind)
                raise _no_key(
                    f"a {kind.__qualname__} is pickled differently from its own copy. Pass what it is made from"
                )

    def _is_like_its_copy(self, value: object) -> bool:
        """A copy has other addresses, and is made at another time, as in a new process."""
        first = copy.deepcopy(value)  # The original may share parts that a copy has apart.
        return _Digest(self._keys).of(first) == _Digest(self._keys).of(copy.deepcopy(first))


def _no_key(why: str) -> InvalidJob:
    return InvalidJob(f"With name=, a call has to be known again in a new process. This one cannot be, since {why}.")


def _has_own_pickling(kind: type) -> bool:
    methods = [getattr(kind, name, None) for name in ("__reduce_ex__", "__reduce__", "__getstate__")]
    return any(map(inspect.isfunction, [*methods, copyreg.dispatch_table.get(kind)]))


def _bytes_of_storage(storage: Any) -> tuple[str, pickle.PickleBuffer]:
    torch = sys.modules["torch"]
    untyped = getattr(storage, "_untyped_storage", storage).cpu()
    array = torch.empty(0, dtype=torch.uint8).set_(untyped).numpy()
    return str(getattr(storage, "dtype", "")), pickle.PickleBuffer(array)


def _doc_of(kind: type) -> str | None:
    """The one that a dataclass is given by default may hold addresses."""
    doc = vars(kind).get("__doc__")
    return doc if isinstance(doc, str) and not doc.startswith(f"{kind.__name__}(") else None
