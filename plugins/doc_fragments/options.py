"""The modules' option documentation, made from the same declarations that check them."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from ..module_utils._job.kinds import Field
from ..module_utils._job.options import CONTROL_OPTIONS, INFO_OPTIONS, SUBMIT_MODULES
from ..module_utils._operations.serve import argument_spec


def _documented(fields: Mapping[str, Field]) -> dict[str, Any]:
    options = argument_spec(fields)
    for name, field in fields.items():
        options[name]["description"] = field.doc
        if options[name].pop("options", None):
            options[name]["suboptions"] = _documented(field.kind.fields or {})
    return options


def _fragment(fields: Mapping[str, Field]) -> str:
    def reference(match: re.Match[str]) -> str:
        """A page cannot link to an option that it lacks."""
        return match[0] if match[1].partition(".")[0] in fields else f"C({match[1]})"

    return re.sub(r"\bO\(([\w.]+)\)", reference, json.dumps({"options": _documented(fields)}))


class ModuleDocFragment:
    DOCUMENTATION = """
options: {}
attributes:
  action:
    description: Has an action plugin, so part of its work is done on the controller.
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
    C(docs/inventory.md) explains them.
"""
    INFO = _fragment(INFO_OPTIONS)
    CONTROL = _fragment(CONTROL_OPTIONS)


for _module, _options in SUBMIT_MODULES.items():
    setattr(ModuleDocFragment, _module.upper(), _fragment(_options))
