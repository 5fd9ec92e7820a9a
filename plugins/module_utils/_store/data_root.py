"""jobyard_data, the one path in which variables are expanded, and the refusal of variables in the others."""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path

from .._job.errors import InvalidJob
from .._job.types import Site
from .._machine import login
from .store import Store, target_path

_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\}|[{(])", re.ASCII)


def data_root_of(store: Store, site: Site, host: str) -> Path:
    """Asks the login shell only if the path has a variable. Raises InvalidJob if that has no value."""
    typed = site.get("data")
    if not typed:
        return store.path / "data"

    def value_of(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if not name:
            raise InvalidJob(f"jobyard_data: in {typed}, only $NAME and ${{NAME}} can be expanded. Write one of those.")
        value = login.environment_of(site, host).get(name)
        if not value:
            source = "the login profile" if "login" in site else "the environment that jobyard is called in"
            raise InvalidJob(
                f"jobyard_data: ${name} is {'not set' if value is None else 'empty'} on {host}. "
                f"Export it in {source}, set it in jobyard_env, or write the path in full."
            )
        return value

    return target_path(_VARIABLE.sub(value_of, typed))


def check_nothing_is_left_behind(site: Site, folder: str, job_dir: Path, host: str) -> None:
    """Earlier releases took the variable for a folder's name. A run that began afresh would miss its checkpoints."""
    earlier = target_path(site["data"]) / folder if site.get("data") else job_dir
    if earlier.is_dir() and not job_dir.exists():
        old, new, parent = (shlex.quote(str(path)) for path in (earlier, job_dir, job_dir.parent))
        raise InvalidJob(
            f"jobyard_data: on {host}, this job's files are still in a folder that is named after the variable. "
            f"Once no run is active, move them:\n  mkdir -p {parent} && mv {old} {new} && ln -s {new} {old}"
        )


def refuse_variable(field: str, typed: str | None, mend: str = "Write the path in full, or begin it with ~.") -> None:
    """A file may really have such a name."""
    match = _VARIABLE.search(typed or "")
    if typed and match and not os.path.lexists(target_path(typed)):
        raise InvalidJob(f"{field}: {match[0]} is not expanded in {typed}. {mend}")
