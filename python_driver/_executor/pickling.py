"""cloudpickle, with what a function needs in order to behave on a node as it does in the script."""

import functools
import marshal
import operator
import sys
import types
from typing import Any

import cloudpickle

PROTOCOL = 5  # It writes and reads an array where that lies.
_CACHE = type(functools.cache(print))
# Their functions are methods of a hidden generator. With a copy of that, every call would draw the same numbers.
_RANDOM_MODULES = ("random", "numpy.random")


class Pickler(cloudpickle.Pickler):
    def __init__(self, file: object) -> None:
        super().__init__(file, PROTOCOL)
        self.has_code = False
        self.of_script: dict[str, object] = {}  # The classes and functions that it has met, by their names there.

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.CodeType):
            self.has_code = True
            return marshal.loads, (
                marshal.dumps(value),
            )  # cloudpickle may drop the file's name, which tracebacks need.
        if isinstance(value, (type, types.FunctionType, _CACHE)) and _is_in_script(value):
            self.of_script[value.__qualname__] = value
        return own_reduction(value) or super().reducer_override(value)


def own_reduction(value: Any) -> tuple[Any, ...] | None:
    """For what cloudpickle gets wrong."""
    if isinstance(value, _CACHE) and (value.__module__ == "__main__" or "<" in value.__qualname__):
        return operator.call, (_Caching(**value.cache_parameters()), value.__wrapped__)
    if isinstance(value, types.MethodType | types.BuiltinMethodType):
        name = value.__name__
        for module in (sys.modules[each] for each in _RANDOM_MODULES if each in sys.modules):
            if getattr(module, name, None) is value:
                return getattr, (module, name)
    return None


class _Caching:
    """It is loaded as the decorator."""

    def __init__(self, maxsize: int | None, typed: bool) -> None:
        self._parameters = maxsize, typed

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.lru_cache, self._parameters


def _is_in_script(value: Any) -> bool:
    try:
        return (
            value.__module__ == "__main__" and operator.attrgetter(value.__qualname__)(sys.modules["__main__"]) is value
        )
    except AttributeError:
        return False
