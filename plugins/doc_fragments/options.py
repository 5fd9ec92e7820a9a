"""The modules' option documentation, made from the same declarations that check them."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from ..module_utils._job.kinds import Field
from ..module_utils._job.options import CONTROL_OPTIONS, INFO_OPTIONS, SUBMIT_MODULES


def documented(fields: Mapping[str, Field]) -> dict[str, Any]:
    options = {}
    for name, field in fields.items():
        kind = field.kind
        option = {
            "description": field.doc,
            "type": kind.ansible_type,
            "required": field.required or None,
            "default": field.default,
            "choices": list(kind.choices) or None,
            "elements": "str" if kind.ansible_type == "list" else None,
            "suboptions": documented(kind.fields) if kind.fields else None,
        }
        options[name] = {key: value for key, value in option.items() if value is not None}
    return options


def _fragment(fields: Mapping[str, Field]) -> str:
    def reference(match: re.Match[str]) -> str:
        """A page cannot link to an option that it lacks."""
        return match[0] if match[1].partition(".")[0] in fields else f"C({match[1]})"

    return re.sub(r"\bO\(([\w.]+)\)", reference, json.dumps({"options": documented(fields)}))


class ModuleDocFragment:
    DOCUMENTATION = """
options: {}
attributes:
  action:
    description: Has an action plugin, which does its work.
    support: full
  async:
    description: Can be used with the C(async) keyword.
    support: none
    details: A job outlives its task anyway.
  check_mode:
    description: Can predict its changes without making them.
    support: full
  diff_mode:
    description: Shows what has changed, or would change, in diff mode.
    support: full
  platform:
    description: The targets that it supports.
    support: N/A
    platforms: posix
requirements:
  - Linux, bash and Python 3.8 or later on the target
notes:
  - The inventory variables C(jobyard_home), C(jobyard_data), C(jobyard_address), C(jobyard_python), C(jobyard_setup),
    C(jobyard_env), C(jobyard_login_shell) and C(jobyard_timeouts) describe a site. The collection's
    C(docs/reference/inventory.md) explains them.
"""
    INFO = _fragment(INFO_OPTIONS)
    CONTROL = _fragment(CONTROL_OPTIONS)


for _module, _options in SUBMIT_MODULES.items():
    setattr(ModuleDocFragment, _module.upper(), _fragment(_options))
