"""TypedDict, and other help with types, for code that runs on targets.

mypy sees the real one. At run time it is a bare stand-in, since Python 3.8 has no NotRequired, and since the real one
compiles every annotation, which each start of the runtime would pay for.
"""

from __future__ import annotations

from collections.abc import Container
from typing import TYPE_CHECKING, TypeVar, cast

__all__ = ["Declared", "NotRequired", "TypedDict", "known", "only", "without"]

if TYPE_CHECKING:
    from typing import NotRequired, TypedDict
else:
    NotRequired = None  # It appears only in annotations, which are never evaluated.

    class TypedDict:
        def __init_subclass__(cls, total=True):
            pass

        def __new__(cls, **items):
            return items


class Declared(TypedDict):
    """Any dict whose keys are declared. mypy refuses a plain dict or a literal with keys in its place."""


_Dict = TypeVar("_Dict", bound=Declared)
_Value = TypeVar("_Value")


def known(value: _Value | None) -> _Value:
    """For a value that an earlier step has set, which mypy cannot see. Ansible's rules forbid `assert`."""
    if value is None:
        raise AssertionError("a value that an earlier step should have set is None")
    return value


def only(whole: _Dict, keys: Container[str]) -> _Dict:
    """A copy that has lost all other keys. The caller sees to it that the required ones are there in the end."""
    return cast(_Dict, {key: value for key, value in whole.items() if key in keys})


def without(whole: _Dict, keys: Container[str]) -> _Dict:
    return cast(_Dict, {key: value for key, value in whole.items() if key not in keys})
