"""Installing with uv: on the target, or on the controller for a target that reaches no index."""

from __future__ import annotations

import re
from pathlib import Path

from ..._job.errors import InvalidJob
from . import indexes
from .inputs import Inputs, UvProject, Versions
from .workplace import Workplace

# These would have uv work on another environment than the one that it is given.
_MISLEADING = (
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONHOME", "UV_PYTHON", "UV_SYSTEM_PYTHON", "UV_PROJECT", "UV_WORKING_DIR"),
    *("UV_LOCKED", "UV_FROZEN", "UV_PROJECT_ENVIRONMENT"),
)
_SHA256 = re.compile(r"\b[0-9a-f]{64}\b")


class Uv:
    def __init__(self, program: str, place: Workplace, inputs: Inputs) -> None:
        self.place = place
        self._program = program
        self._inputs = inputs
        own = {name: value for name, value in place.variables.items() if name not in _MISLEADING}
        settings = indexes.settings(own, inputs)
        cache = {"UV_CACHE_DIR": str(place.cache / "uv")} if place.cache else {}
        self.variables = {
            "UV_PREVIEW_FEATURES": "pylock",
            **cache,
            **settings.variables,
            **own,
            "NO_COLOR": "1",
            "UV_NO_WRAP": "1",
        }
        if self.variables.get("UV_LINK_MODE") == "symlink":  # The environment has to outlive the cache.
            del self.variables["UV_LINK_MODE"]
        if indexes.has_secret_address(self.variables, inputs, place.builder.secrets):
            self.variables["UV_CACHE_DIR"] = str(place.scratch / "cache")
        self.variables = place.with_settings_in_reach(self.variables)
        self.has_site_index = settings.has_site_index
        self._index_options = settings.options
        indexes.hide_passwords(place.builder, self.variables.values())
        place.write("uv.toml", "")  # Or uv would take one from a folder above.

    def _run(self, arguments: list[str], failure: str, folder: Path | None = None) -> None:
        self.place.run([self._program, *arguments], failure, self.variables, folder)

    def has_python(self, python: str, variables: dict[str, str]) -> bool:
        argv = [self._program, "python", "find", "--no-project", "--system", python]
        return python.startswith("/") or self.place.succeeds(argv, {**self.variables, **variables})

    def create_venv(self, prefix: Path, python: str, options: list[str], variables: dict[str, str]) -> None:
        argv = [self._program, "venv", "--quiet", "--no-project", "--python", python, *options]
        failure = f"uv could not make an environment with Python {python}"
        self.place.run([*argv, str(prefix)], failure, {**self.variables, **variables})

    def install(self, prefix: Path, pinned: Versions, options: list[str]) -> None:
        python = ["--python", str(prefix / "bin/python")]
        options = [*self._index_options, *options]
        # A commit cannot be a constraint. The caller compares it afterwards.
        pins = "".join(f"{name}=={version}\n" for name, version in pinned.items() if " " not in version)
        constraints = self._inputs["constraints"] + pins
        sources = ["--constraints", self.place.write("constraints.txt", constraints)] if constraints else []
        folder = None
        if "project" in self._inputs:
            folder = self.place.scratch / "project" / self._inputs["project"]["folder"]
            sources = ["--requirements", self._lock(self._inputs["project"], folder, python, options, sources)]
        elif self._inputs["requirements"]:
            sources += ["--requirements", self.place.write("requirements.txt", self._inputs["requirements"])]
            if self._inputs["own"]:  # Another package may require one, and must not get the index's.
                names = "".join(f"{each['name']}\n" for each in self._inputs["own"])
                sources += ["--excludes", self.place.write("excludes.txt", names)]
        else:
            return
        self._run(["pip", "install", *python, *options, *sources], "uv could not install them", folder)

    def _lock(self, project: UvProject, folder: Path, python: list[str], options: list[str], limits: list[str]) -> str:
        """Write down what the project needs, less its local packages, whose code is not here."""
        for name, text in project["files"].items():
            self.place.write(f"project/{name}", text)
        lock, locked = self.place.scratch / "pylock.toml", self.place.scratch / "locked.txt"
        export = ["export", "--quiet", "--frozen", "--no-emit-local", *python, "--output-file"]
        if project["is_locked"] and not self.has_site_index:
            self._run([*export, str(lock)], "uv could not read uv.lock", folder)
            return str(lock)
        if project["is_locked"]:  # A lock names its files by URL, so only its versions can apply to the site's index.
            self._run([*export, str(locked)], "uv could not read uv.lock", folder)
            limits = ["--constraints", str(locked)]
        arguments = ["pip", "compile", "--quiet", "pyproject.toml", *python, *options, *limits]
        arguments += [f"--group={group}" for group in project["groups"]]
        arguments += [f"--no-emit-package={name}" for name in project["local_names"]]
        self._run([*arguments, "--output-file", str(lock)], "uv could not resolve them", folder)
        if project["is_locked"]:
            _check_same_files(lock.read_text(errors="replace"), locked.read_text(errors="replace"))
        return str(lock)


def _check_same_files(pylock: str, locked: str) -> None:
    """Another index may have something else under the same name and version."""
    by_name = {entry.partition("==")[0]: set(_SHA256.findall(entry)) for entry in re.split(r"\n(?=\w)", locked)}
    for name, entry in re.findall(r'\[\[packages\]\]\nname = "(.*)"((?:\n.+)*)', pylock):
        offered = set(_SHA256.findall(entry))
        if offered and by_name.get(name) and not offered & by_name[name]:
            raise InvalidJob(f"packages: the index has other files for {name} than uv.lock names. Lock against it.")
