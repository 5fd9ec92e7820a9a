"""Wording that the controller and the target share."""

from __future__ import annotations


def some(names: list[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
