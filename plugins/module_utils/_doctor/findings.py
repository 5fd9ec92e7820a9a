"""What a check has found. Whatever is not `ok` or `skipped` comes with its mend."""

from __future__ import annotations

from typing import Dict, Optional

Finding = Dict[str, Optional[str]]


def ok(check: str, message: str) -> Finding:
    return {"check": check, "status": "ok", "message": message, "mend": None}


def skipped(check: str, message: str) -> Finding:
    return {**ok(check, message), "status": "skipped"}


def warning(check: str, message: str, mend: str) -> Finding:
    return {**ok(check, message), "status": "warning", "mend": mend}


def failed(check: str, message: str, mend: str) -> Finding:
    return {**warning(check, message, mend), "status": "failed"}


def refused(check: str, refusal: Exception) -> Finding:
    """The first sentence of a submit's refusal is the cause, and the rest is the mend."""
    cause, _, mend = str(refusal).partition(". ")
    return failed(check, cause.rstrip("."), mend or "Correct the inventory.")
