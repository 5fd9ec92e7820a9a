"""The body of every module: carry out one call from its action plugin."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from .._backends.registry import BACKENDS
from .._job.errors import JobError
from .._job.kinds import Field
from .._store.store import Store
from . import payload
from .batch import Operation, answer


def argument_spec(fields: Mapping[str, Field]) -> dict[str, Any]:
    spec = {}
    for name, field in fields.items():
        kind = field.kind
        entry = {
            "type": kind.ansible_type,
            "required": field.required or None,
            "default": field.default,
            "choices": list(kind.choices) or None,
            "elements": "str" if kind.ansible_type == "list" else None,
        }
        spec[name] = {key: value for key, value in entry.items() if value is not None}
        if kind.fields:
            spec[name]["options"] = argument_spec(kind.fields)
    return spec


def serve(options: Mapping[str, Field], operations: Mapping[str, Operation]) -> None:
    # The call is one string because no_log on a mapping would blank every word of it in the result too.
    spec = {**argument_spec(options), "_call": {"type": "str", "no_log": True}}
    module = AnsibleModule(argument_spec=spec, supports_check_mode=True)
    if not module.params["_call"]:
        module.fail_json(msg="This module works only through its action plugin.")
    request = json.loads(module.params["_call"])
    reply = answer(operations[request["operation"]], BACKENDS[request["backend"]].load(), request)
    if request["shortcut"] and not request["check"]:
        with contextlib.suppress(JobError, OSError):  # Then the next call is a module's too.
            payload.open_shortcut(Store(request["site"].get("home")), request)
    module.exit_json(reply=json.dumps(reply))
