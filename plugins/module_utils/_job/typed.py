"""TypedDict for code that runs on targets.

mypy sees the real one. At run time it is a bare stand-in, since Python 3.8 has no NotRequired, and since the real one
compiles every annotation, which each start of the runtime would pay for.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

__all__ = ["Declared", "NotRequired", "TypedDict"]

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
