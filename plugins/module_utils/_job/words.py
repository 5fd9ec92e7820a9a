"""Wording that the controller and the target share."""

from __future__ import annotations

from .types import Source


def some(names: list[str], most: int = 4) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def commit_of(source: Source) -> str:
    branch = f" on {source['branch']}" if source["branch"] else ""
    return f"{source['commit'][:10]}{branch}, {'with uncommitted changes' if source['dirty'] else 'clean'}"


def printable(name: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in name).strip()
