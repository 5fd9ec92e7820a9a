"""What the inventory says about a host."""

from __future__ import annotations

import difflib
import importlib
import os
import re
from collections.abc import Callable, Iterable
from typing import Any, cast

from ...module_utils._backends.descriptor import BackendDescriptor
from ...module_utils._backends.registry import BACKENDS, DEFAULT_BACKEND, backend_named
from ...module_utils._environments.registry import ENVIRONMENTS
from ...module_utils._job.blocks import BLOCKS, for_backend, job_without_credentials, site_without_credentials
from ...module_utils._job.errors import InvalidJob
from ...module_utils._job.fields import FIELDS, VARIABLES, check_checkpoint
from ...module_utils._job.kinds import (
    DURATION,
    FLAG,
    TEXT,
    Field,
    FieldError,
    block,
    list_of,
    mapping,
    one_of,
    suggestion,
    whole_number,
)
from ...module_utils._job.types import Resources, Site, Spec
from ...module_utils._job.units import seconds
from ...module_utils._programs.registry import program_of
from .._jobfile.variables import unexpanded

_TIMEOUTS = block(
    allocate=Field(DURATION, "How long a job on YARN may hold a part of its containers, and lack the rest.", "10m"),
    arrive=Field(DURATION, "How long a gang waits for its next member.", "2m"),
    login=Field(DURATION, "How long the login shell may take over its profile.", "1m"),
    silence=Field(DURATION, "How long a node may be silent before it counts as lost.", "30s"),
    on_end=Field(DURATION, "How long hooks.on_end may take.", "1m"),
    stop=Field(DURATION, "The time between TERM and KILL.", "30s"),
)
_LIMITS = block(
    gpus_per_node=Field(whole_number(0), "Refuse a job that asks for more."),
    cpus_per_node=Field(whole_number(1), "Refuse a job that asks for more."),
    cpus_per_gpu=Field(whole_number(1), "The default for resources.cpus."),
)


def _variables(value: Any) -> Any:
    for name, each in mapping(value).items():
        if isinstance(each, float):  # Ansible has read it, and 1.10 is 1.1 by now.
            raise FieldError(f"Ansible reads this as the number {each}. Put it in quotes.", (name,))
    return VARIABLES.check(value)


SITE_VARIABLES = {
    "jobyard_backend": Field(one_of(*BACKENDS), "", DEFAULT_BACKEND),
    "jobyard_home": Field(TEXT, ""),
    "jobyard_data": Field(TEXT, ""),
    "jobyard_python": Field(TEXT, ""),
    "jobyard_login_shell": Field(FLAG, "", True),
    "jobyard_setup": Field(TEXT, ""),
    "jobyard_env": Field(VARIABLES._replace(check=_variables), "", {}),
    **{f"jobyard_{name}": Field(each.defaults, "", {}) for name, each in BLOCKS.items()},
    **{name: field for each in ENVIRONMENTS.values() for name, field in each.site_variables().items()},
    "jobyard_gpus": Field(list_of(whole_number(0)), ""),
    "jobyard_limits": Field(_LIMITS, "", {}),
    "jobyard_timeouts": Field(_TIMEOUTS, "", _TIMEOUTS.check({})),
}
_KNOWN = [*SITE_VARIABLES, "jobyard_address"]
_MISSPELT = 0.8  # How alike two names are, past their prefix, if a letter is missing or two have changed places.


def unread(names: Iterable[str]) -> dict[str, str]:
    """Advice on each variable that only looks like one of jobyard's."""
    strays = [name for name in names if name.lower().startswith("jobyard_") and name not in _KNOWN]
    return {name: suggestion(name, _KNOWN, "variables") for name in strays}


def check_for_submit(host: str, names: Iterable[str], variable: Callable[[str], Any]) -> None:
    """Refuse the slips that would have a job run elsewhere or otherwise. The jobs that are there can still be read."""
    by_letters = {_letters(name): name for name in _KNOWN}
    problems = [str(error) for error in unexpanded(variable("jobyard_env"), "jobyard_env", "jobyard_setup")]
    for name in (name for name in names if name.lower().startswith("jobyard")):
        meant = by_letters.get(_letters(name), name)
        if meant != name and variable(meant) != variable(name):
            problems.append(f"jobyard does not read {name}. Write {meant}.")
        elif _letters(name) not in by_letters:
            for near in difflib.get_close_matches(_letters(name), by_letters, n=1, cutoff=_MISSPELT):
                if variable(by_letters[near]) is None:
                    problems.append(f'jobyard does not read {name}. Did you mean "{by_letters[near]}"?')
    if problems:
        raise InvalidJob("\n".join(f"In the inventory, for {host}: {problem}" for problem in problems))


def _letters(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower()).removeprefix("jobyard")


def site_of(host: str, variable: Callable[[str], Any]) -> Site:
    """Every run stores it, so it has stand-ins for credentials."""
    return site_without_credentials(_as_given(host, variable))[0]


def credentials_of(spec: Spec, backend: str, host: str, variable: Callable[[str], Any]) -> dict[str, str]:
    """The values behind the stand-ins of `site_of` and `fit_to_target`, for a back end whose block has any."""
    credentials = BLOCKS[backend].credentials if backend in BLOCKS else None
    if not credentials:
        return {}
    given = variable(f"jobyard_{backend}") or {}
    for key in (key for key in credentials.keys if given.get(key) is not None):
        _check_is_text(f"In the inventory, for {host}: jobyard_{backend}.{key}", given[key])
    return site_without_credentials(_as_given(host, variable))[1] | job_without_credentials(spec)[1]


def _as_given(host: str, variable: Callable[[str], Any]) -> Site:
    try:
        checked = block(**SITE_VARIABLES).check({name: variable(name) for name in SITE_VARIABLES})
    except FieldError as error:
        raise InvalidJob(f"In the inventory, for {host}: {error}") from None
    site = {name.removeprefix("jobyard_"): value for name, value in checked.items()}
    site["timeouts"] = {name: seconds(value) for name, value in site["timeouts"].items()}
    return cast(Site, site)  # A test holds its keys to those of SITE_VARIABLES.


def fit_to_target(spec: Spec, site: Site) -> Spec:
    """Fit a job to a site: keep only its back end's block, and apply the site's limits."""
    backend = backend_named(site["backend"])
    spec = for_backend(spec, backend.name)
    _check_honoured(spec, backend)
    if backend.has_controller_code:
        spec = importlib.import_module(f".._backends.{backend.name}.controller", __package__).fit_to_target(spec, site)
    if not backend.has_own_time_limit:
        check_checkpoint(spec)
    resources, limits = spec.get("resources", Resources()).copy(), site["limits"]
    if default_memory := program_of(spec).default_memory:
        resources.setdefault("memory", default_memory)
    if resources.get("gpus") and "cpus_per_gpu" in limits:
        resources.setdefault("cpus", resources["gpus"] * limits["cpus_per_gpu"])
    _check_limit("gpus", resources.get("gpus", 0), limits.get("gpus_per_node"))
    _check_limit("cpus", resources.get("cpus", 0), limits.get("cpus_per_node"))
    # A repeated submit compares only what the user wrote.
    supplied = {f"resources.{key}": each for key, each in resources.items() if key not in spec.get("resources", {})}
    return {**spec, "resources": resources, "_supplied": spec.get("_supplied", {}) | supplied} if supplied else spec


def _check_limit(name: str, wanted: int, most: int | None) -> None:
    if most is not None and wanted > most:
        raise InvalidJob(f"resources.{name}: {wanted} is more than the {most} per node that jobyard_limits allows.")


def _check_honoured(spec: Spec, backend: BackendDescriptor) -> None:
    for name, field in FIELDS.items():
        value = spec.get(name)
        if value in backend.refused_values.get(name, ()):
            raise InvalidJob(f'{name}: "{value}" {backend.why_refused(name)}')
        is_set = any(value.values()) if isinstance(value, dict) else value and value != field.default
        is_one_process = (name, value) == ("procs", 1)
        if (is_set or name in spec.keys() & ENVIRONMENTS) and not is_one_process and not backend.honours(name):
            raise InvalidJob(f"{name}: this {backend.why_refused(name)}")


def _check_is_text(label: str, secret: Any) -> None:
    if not isinstance(secret, str):
        raise InvalidJob(
            f"{label} is not text, since Ansible has read it as {type(secret).__name__}: 0123 would arrive as 83. "
            "Put its value in quotes."
        )


def secrets_of(names: list[str], variable: Callable[[str], Any]) -> dict[str, str]:
    """Find what can be found: a missing one matters only if a run has to be started."""
    secrets = {}
    for name in names:
        value = variable(name)
        value = os.environ.get(name) if value is None else value
        if value is not None:
            _check_is_text(f"secrets: {name}", value)
            try:
                secrets[name] = TEXT.check(value)
            except ValueError:  # Its message would show the value.
                raise InvalidJob(f"secrets: {name} must be text, without NUL and under 128 kB.") from None
    return secrets
