"""Reading a job's `packages`, in each of its forms."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

import yaml

from ....module_utils._environments.packages.contents import normal_name
from ....module_utils._environments.packages.inputs import Inputs
from ..._jobfile.loading import LoadedJob, workdir_of
from ..._jobfile.paths import typed_path
from . import projects
from .projects import refusal, text_in

_COMMENT = re.compile(r"(^|\s)#.*")
_NAME = re.compile(r"(?:^|#egg=)(\w[\w.-]*)")
_INCLUDE = re.compile(r"(?:(-r|-c)\s*|(--requirement|--constraint)[\s=]+)(\S.*)")
# A path on the controller. One that begins with / is the target's.
_LOCAL = re.compile(
    r"(?:-e\s*|--editable[\s=]+)?(?:[\w.-]+\s*@\s*)?(?:file:)?(\.[^\[;]*|\w[\w.-]*/[^\[;]*)(?:\[(.*)\])?"
)
_LOCAL_LINKS = re.compile(r"(-f\s*|--find-links[\s=]+)(?![\s=/~$]|\w+://)")


def inputs_of(job: LoadedJob) -> Inputs:
    given = job["spec"]["packages"]
    lines = _Lines(Path(job["folder"]), workdir_of(job) if "workdir" in job["spec"] else None)
    if isinstance(given, list):
        lines.add(given, Path(job["folder"]))
        return lines.checked_inputs()
    path = Path(os.path.abspath(typed_path(job["folder"], given)))
    if path.suffix == ".toml":
        return projects.inputs_of(path, lines.workdir)
    if path.suffix in (".yml", ".yaml"):
        _add_conda(lines, path)
    else:
        lines.inputs["python"] = projects.python_beside(path)
        lines.add_file(path)
    return lines.checked_inputs()


class _Lines:
    """Of requirements. The target has none of the controller's files, so what a line refers to takes its place."""

    def __init__(self, job_folder: Path, workdir: Path | None) -> None:
        self.inputs: Inputs = {"python": None, "own": [], "requirements": "", "constraints": ""}
        self.workdir = workdir
        self._job_folder = job_folder
        self._including: list[Path] = []
        self._sourced: dict[str, Path] = {}  # The projects' dependencies that have a source, which a line cannot have.
        self._given: set[str] = set()  # The packages that have a line of their own.

    def checked_inputs(self) -> Inputs:
        for name, path in self._sourced.items():
            if name not in self._given:
                raise refusal(
                    f"{path} takes {name} from [tool.uv.sources], which does not apply to a requirement. "
                    f"Write packages: pyproject.toml, or give {name} a line of its own."
                )
        return self.inputs

    def add_file(self, path: Path, are_constraints: bool = False) -> None:
        if path.resolve() in self._including:
            raise refusal(f"{path} includes itself.")
        self._including.append(path.resolve())
        self.add(re.sub(r"\\[\r\n]", " ", text_in(path)).splitlines(), path.parent, are_constraints)
        self._including.pop()

    def add(self, lines: list[str], folder: Path, are_constraints: bool = False) -> None:
        kept = []
        for line in filter(None, (_COMMENT.sub("", line).strip() for line in lines)):
            included, local = _INCLUDE.fullmatch(line), _LOCAL.fullmatch(line)
            if included and "://" not in included[3]:
                constrains = are_constraints or (included[1] or included[2]) in ("-c", "--constraint")
                self.add_file(typed_path(folder, included[3]), constrains)
            elif local and (project := self._project_at(local[1].strip(), folder)):
                kept += self._add_project(project, extras=re.findall(r"[\w.-]+", local[2] or ""))
            elif local or _LOCAL_LINKS.match(line) or re.fullmatch(r"[\w.+-]+\.(whl|tar\.gz)", line):
                raise refusal(f'"{line}" names a file on this machine. Give a URL, or a full path on the target.')
            elif re.fullmatch(r"[\w.-]+\.(txt|toml|ya?ml)", line) and (folder / line).is_file():
                raise refusal(
                    f'"{line}" would be taken for the name of a package. Write packages: {line}, or -r {line}.'
                )
            else:
                kept.append(line)
                self._given.update(map(normal_name, _NAME.findall(line)))
        self.inputs["constraints" if are_constraints else "requirements"] += "".join(f"{line}\n" for line in kept)

    def _add_project(self, project: projects.Project, extras: list[str]) -> list[str]:
        """Return its requirements."""
        requirements = project.requirements(extras)
        self.inputs["own"].append(project.as_own_package(self.workdir))
        self.inputs["python"] = self.inputs["python"] or project.python
        self._given.add(normal_name(project.name))
        needed = {normal_name(projects.parse_requirement(text).name) for text in requirements}
        with projects.well_formed(project.path):
            for owner in (project.workspace(), project):
                sourced = needed.intersection(map(normal_name, owner.uv.get("sources", {})))
                self._sourced.update(dict.fromkeys(sorted(sourced), owner.path))
        return requirements

    def _project_at(self, path: str, folder: Path) -> projects.Project | None:
        """pip starts such a path at its working folder, so in requirements/dev.txt a dot means the folder above."""
        for place in (folder / path, self._job_folder / path):
            if (place / "pyproject.toml").is_file() or (place / "setup.py").is_file():
                return projects.Project(place)
        return None


def _add_conda(lines: _Lines, path: Path) -> None:
    try:
        content: Any = yaml.load(text_in(path), yaml.BaseLoader)  # Every scalar stays the text that was typed.
        listed = content["dependencies"]
        pip = [line for each in listed if isinstance(each, dict) for line in _texts(each["pip"] or [])]
        dependencies = _texts([each for each in listed if not isinstance(each, dict)])
        channels, variables = _texts(content.get("channels") or []), dict(content.get("variables") or {})
        _texts([*variables.values(), *([] if isinstance(listed, list) else [None])])
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}:{mark.line + 1}" if mark else path
        raise refusal(f"{where} is not YAML: {getattr(error, 'problem', error)}.") from None
    except (LookupError, TypeError, ValueError):
        raise refusal(f"{path} is no conda environment, whose dependencies are a list of names and `pip:`.") from None
    if pip and not any(re.match(r"(.*::)?python\b(?![-_])", each) for each in dependencies):
        dependencies.append("python")
    lines.inputs["conda"] = {"channels": channels, "dependencies": dependencies, "variables": variables}
    lines.add(pip, path.parent)
    lines.inputs["python"] = None  # The file's own dependencies say which.


def _texts(value: Any) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(each, str) for each in value):
        raise TypeError
    return value
