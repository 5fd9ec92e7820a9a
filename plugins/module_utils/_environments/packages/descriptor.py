"""Python or conda packages, in a folder that runs share."""

from __future__ import annotations

import re
from typing import IO, TYPE_CHECKING, Any

from ..descriptor import Environment, Wanted

if TYPE_CHECKING:
    from pathlib import Path

    from ..._job.kinds import Field
    from ..._job.types import Prepared, Spec
    from ..._store.store import Run
    from ..builder import Builder

CACHE = "cache"
# The password of a URL, unless a variable stands for it, or a token in the place of the user's name.
PASSWORD = re.compile(r"(?<=://)(?:[^/@\s:]*:(?!\$\{\w+\}@)|(?=[\w-]{20,}:?@))([^/@\s]+?):?@")


def _packages(value: Any) -> str | list[str]:
    from ..._job.kinds import TEXT, list_of, text

    if isinstance(value, (list, tuple)):
        listed: list[str] = list_of(TEXT).check(value)
        if any(map(PASSWORD.search, listed)):
            raise ValueError("holds a password, which would be stored. Write ${NAME} for it, and list NAME in secrets.")
        for before, each in zip(listed, listed[1:]):
            if re.match(r"[<>]|[!=~]=", each):
                raise ValueError(f'YAML has split a requirement at its comma. Write "{before},{each}", in quotes.')
        return listed
    name = text(value)
    if not name.endswith((".txt", ".in", ".yml", ".yaml")) and name.rpartition("/")[2] != "pyproject.toml":
        mend = "Name the pyproject.toml beside it." if name.endswith("uv.lock") else f"For a list, write [{name}]."
        raise ValueError(f'"{name}" is no requirements.txt, pyproject.toml or environment.yml. {mend}')
    return name


def _python(value: Any) -> str:
    if isinstance(value, float):
        raise ValueError(f"YAML or Python has made this the number {value}, as it would of 3.10. Put it in quotes.")
    if not re.fullmatch(r"3\.[0-9]+(\.[0-9]+)?", str(value)):
        raise ValueError(f'"{value}" is not a version of Python, such as "3.12".')
    return str(value)


class Packages(Environment):
    name = "packages"
    caches = (CACHE,)
    can_be_packed = True
    has_controller_code = True

    def fields(self) -> dict[str, Field]:
        from ..._job.kinds import TEXT_OR_TEXTS, Field, Kind

        return {
            "packages": Field(
                Kind(_packages, "raw", schema=TEXT_OR_TEXTS),
                "A list of requirements, or a C(requirements.txt), C(pyproject.toml) or C(environment.yml) on the "
                "controller. The environment is built once on the target, and shared.",
            ),
            "python": Field(
                Kind(_python, "raw"),
                "The version of Python for O(packages), such as V(3.12). The default is the project's own requirement, "
                "else the target's Python.",
            ),
        }

    def check(self, spec: Spec) -> None:
        from ..._job.kinds import FieldError

        if "python" in spec and "packages" not in spec:
            raise FieldError("needs packages. For Python alone, write packages: [].", ("python",))

    def identity(self, spec: Spec) -> dict[str, object]:
        return {**super().identity(spec), "files of packages": spec.get("_packages")}

    def pin_identity(self, spec: Spec) -> dict[str, object]:
        named = [spec.get("env", {}).get(name) for name in spec["_packages_variables"]]
        return {**self.identity(spec), "variables of packages": named}

    def find(self, wanted: Wanted) -> Prepared | None:
        from . import builds

        return builds.find(wanted)

    def prepare(self, wanted: Wanted, builder: Builder) -> Prepared:
        from . import builds

        return builds.prepare(wanted, builder)

    def pack(self, path: Path, file: IO[bytes]) -> None:
        from .packing import pack

        pack(path, file)

    def activation(self, run: Run) -> str:
        from .activation import script

        return script(run.intent["environments"][self.name]["path"])
