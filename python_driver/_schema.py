"""The job file's JSON Schema, made from the declarations that check it."""

import re
from collections.abc import Mapping

from ansible_collections.jobyard.core.plugins.module_utils._job.fields import FIELDS
from ansible_collections.jobyard.core.plugins.module_utils._job.kinds import Field, Kind, block
from ansible_collections.jobyard.core.plugins.module_utils._programs.registry import PROGRAMS


def schema() -> dict[str, object]:
    """In draft 7, which is the latest that all editors read."""
    fields = [field for program in PROGRAMS.values() for field in program.fields()]
    programs = [_has_field(field) for field in fields if not field.startswith("_")]
    job = {"$ref": "#/definitions/job"}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "jobyard job file",
        "description": "One job, or a list of jobs.",
        "anyOf": [job, {"type": "array", "items": job, "minItems": 1}],
        "definitions": {"job": {**_of_kind(block(**FIELDS)), "anyOf": programs}},
    }


def _has_field(field: str) -> dict[str, object]:
    name, _, key = field.partition(".")
    if FIELDS[name].kind.ansible_type != "dict":
        return {"required": [name]}
    return {"required": [name], "properties": {name: {"type": "object", "required": [key] if key else []}}}


def _of_kind(kind: Kind) -> dict[str, object]:
    result = _as_json(kind.schema)
    if kind.fields:
        result["properties"] = {name: _of_field(field) for name, field in kind.fields.items()}
        result["required"] = [name for name, field in kind.fields.items() if field.required]
    return result


def _of_field(field: Field) -> dict[str, object]:
    result = {"description": re.sub(r"\b[CEOV]\(([^()]*)\)", r"`\1`", field.doc), **_of_kind(field.kind)}
    if field.default is not None:
        result["default"] = field.default
    if not field.required:  # A key without a value is as good as none.
        key, nothing = ("enum", None) if "enum" in result else ("type", "null")
        result[key] = list(dict.fromkeys([*field.kind.schema[key], nothing]))
    return result


def _as_json(schema: Mapping[str, object]) -> dict[str, object]:
    return {
        key: _as_json(each) if isinstance(each, Mapping) else list(each) if isinstance(each, tuple) else each
        for key, each in schema.items()
    }
