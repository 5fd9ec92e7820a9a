"""Making a check's finding."""

from __future__ import annotations

from .._job.messages import Finding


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
