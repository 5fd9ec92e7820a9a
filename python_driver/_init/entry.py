"""The variables that a new host gets: what was typed, what was found, and what the user has chosen."""

import contextlib
import re
from collections.abc import Callable, Sequence

from ansible_collections.jobyard.core.plugins.module_utils._backends.registry import BACKENDS, DEFAULT_BACKEND
from ansible_collections.jobyard.core.plugins.module_utils._job.messages import Choice, DetectReply

from .._client import Detected
from .._errors import InvalidJob

Ask = Callable[[str, Sequence[str], str | None], str | None]  # A question, its answers and the default.
_DESTINATION = re.compile(r"(?:([\w.][\w.@\\-]*)@)?(\w[\w.-]*)", re.ASCII)
# Later commands need these too. Any other variable of -e could be a secret.
_KEPT_VARIABLES = (
    *("ansible_host", "ansible_port", "ansible_user", "ansible_python_interpreter"),
    *("jobyard_backend", "jobyard_home", "jobyard_data", "jobyard_login_shell"),
)


def as_typed(destination: str, extra_vars: Sequence[object]) -> tuple[str, dict[str, object]]:
    """The host's name, and the variables by which it is reached."""
    from ansible.errors import AnsibleError
    from ansible.parsing.splitter import parse_kv

    match = _DESTINATION.fullmatch(destination)
    if not match:
        raise InvalidJob(
            f'"{destination}" is not a host. Give an alias from ~/.ssh/config, a host\'s name, or USER@HOST. '
            "A port goes into -e ansible_port=2222."
        )
    user, host = match.groups()
    variables: dict[str, object] = {"ansible_user": user} if user else {}
    if host == "localhost" and not user:
        variables["ansible_connection"] = "local"  # Ansible assumes that only while no inventory lists it.
    for extra in extra_vars:
        if isinstance(extra, str) and not extra.startswith(("@", "{", "[")):
            with contextlib.suppress(AnsibleError):  # The playbook will report it.
                variables |= {name: value for name, value in parse_kv(extra).items() if name in _KEPT_VARIABLES}
    return host, variables


def backend_of(found: DetectReply) -> str:
    return next((name for name in found["backends"] if not BACKENDS[name].uses_inventory_hosts), DEFAULT_BACKEND)


def has_other_scheduler(found: DetectReply, backend: str) -> bool:
    """Then jobs would run on a login node."""
    return BACKENDS[backend].uses_inventory_hosts and not BACKENDS[backend_of(found)].uses_inventory_hosts


def variables_for(detected: Detected, ask: Ask | None) -> dict[str, object]:
    found = detected["found"]
    backend = detected["backend"] or backend_of(found)
    variables: dict[str, object] = {"jobyard_backend": backend}
    # A host's variable would hide its group's.
    has_choices = backend in found["backends"] and f"jobyard_{backend}" not in detected["variables"]
    choices = found["backends"][backend]["choices"] if has_choices else []
    if block := {choice["key"]: value for choice in choices if (value := _chosen(choice, ask))}:
        variables[f"jobyard_{backend}"] = block
    scratch = found["scratch"]
    if scratch and "jobyard_data" not in detected["variables"] and not why_not_scratch(found, backend):
        question = f"Keep the jobs' files in {scratch['path']}, and not in your home folder?"
        if not ask or ask(question, ("yes", "no"), "yes") == "yes":
            variables["jobyard_data"] = f"{scratch['typed']}/jobyard"
    return variables


def why_not_scratch(found: DetectReply, backend: str) -> str | None:
    descriptor, scratch = BACKENDS[backend], found["scratch"]
    if not descriptor.nodes_see_store:
        return "jobs do not run on this host's disks"
    if scratch and not scratch["is_shared"] and not descriptor.uses_inventory_hosts:
        return "it is on a disk of this host, which the nodes may not see"
    return "earlier jobs have their files in the home folder" if found["has_job_dirs"] else None


def _chosen(choice: Choice, ask: Ask | None) -> str | None:
    """None leaves it to the site. Among several, only the user can choose, since an account is charged."""
    options = list(choice["options"])
    if len(options) == 1:
        chosen: str | None = options[0]
    else:
        chosen = ask(f"Which {choice['key']} should jobs use?", options, choice["default"]) if ask and options else None
    return None if chosen == choice["default"] else chosen
