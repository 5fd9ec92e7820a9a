"""Reading a job's `packages`, in each of its forms."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

import yaml

from ....module_utils._environments.packages.inputs import Inputs
from ..._jobfile.loading import LoadedJob, workdir_of
from ..._jobfile.paths import typed_path
from . import projects
from .projects import refusal, text_in

_COMMENT = re.compile(r"(^|\s)#.*")
_INCLUDE = re.compile(r"(?:(-r|-c)\s*|(--requirement|--constraint)[\s=]+)(\S.*)")
# A path on the controller. One that begins with / is the target's.
_LOCAL = re.compile(
    r"(?:-e\s*|--editable[\s=]+)?(?:[\w.-]+\s*@\s*)?(?:file:)?(\.[^\[;]*|\w[\w.-]*/[^\[;]*)(?:\[(.*)\])?"
)
_LOCAL_LINKS = re.compile(r"(-f\s*|--find-links[\s=]+)(?![\s=/~$]|\w+://)")


def inputs_of(job: LoadedJob) -> Inputs:
    given = job["spec"]["packages"]
    workdir = workdir_of(job) if "workdir" in job["spec"] else None
    inputs: Inputs = {"python": None, "own": [], "requirements": "", "constraints": ""}
    if isinstance(given, list):
        _add_lines(inputs, given, Path(job["folder"]), workdir)
        return inputs
    path = Path(os.path.abspath(typed_path(job["folder"], given)))
    if path.suffix == ".toml":
        return projects.inputs_of(path, workdir)
    if path.suffix in (".yml", ".yaml"):
        _add_conda(inputs, path, workdir)
    else:
        inputs["python"] = projects.python_beside(path)
        _add_lines(inputs, _lines_in(path), path.parent, workdir, including=(path.resolve(),))
    return inputs


def _lines_in(path: Path) -> list[str]:
    return text_in(path).replace("\\\n", " ").splitlines()


def _add_lines(
    inputs: Inputs,
    lines: list[str],
    folder: Path,
    workdir: Path | None,
    are_constraints: bool = False,
    including: tuple[Path, ...] = (),
) -> None:
    """The target has none of the controller's files, so what a line refers to takes its place."""
    kept = []
    for line in filter(None, (_COMMENT.sub("", line).strip() for line in lines)):
        included, local = _INCLUDE.fullmatch(line), _LOCAL.fullmatch(line)
        if included and "://" not in included[3]:
            path = typed_path(folder, included[3]).resolve()
            if path in including:
                raise refusal(f"{path} includes itself.")
            constrains = are_constraints or (included[1] or included[2]) in ("-c", "--constraint")
            _add_lines(inputs, _lines_in(path), path.parent, workdir, constrains, (*including, path))
        elif local and (folder / local[1].strip()).is_dir():
            project = projects.Project(folder / local[1].strip())
            kept += project.requirements(re.findall(r"[\w.-]+", local[2] or ""))
            inputs["own"].append(project.as_own_package(workdir))
            inputs["python"] = inputs["python"] or project.python
        elif local or _LOCAL_LINKS.match(line) or re.fullmatch(r"[\w.+-]+\.(whl|tar\.gz)", line):
            raise refusal(f'"{line}" names a file on this machine. Give a URL, or a full path on the target.')
        elif re.fullmatch(r"[\w.-]+\.(txt|toml|ya?ml)", line) and (folder / line).is_file():
            raise refusal(f'"{line}" would be taken for the name of a package. Write packages: {line}, or -r {line}.')
        else:
            kept.append(line)
    inputs["constraints" if are_constraints else "requirements"] += "".join(f"{line}\n" for line in kept)


def _add_conda(inputs: Inputs, path: Path, workdir: Path | None) -> None:
    try:
        content: Any = yaml.load(text_in(path), yaml.BaseLoader)  # Every scalar stays the text that was typed.
        listed = content["dependencies"]
        pip = [line for each in listed if isinstance(each, dict) for line in _texts(each["pip"] or [])]
        dependencies = _texts([each for each in listed if not isinstance(each, dict)])
        channels, variables = _texts(content.get("channels") or []), dict(content.get("variables") or {})
        _texts([*variables.values(), *([] if isinstance(listed, list) else [None])])
    except yaml.YAMLError as error:
        raise refusal(f"{path} is not YAML: {getattr(error, 'problem', error)}.") from None
    except (LookupError, TypeError, ValueError):
        raise refusal(f"{path} is no conda environment, whose dependencies are a list of names and `pip:`.") from None
    if pip and not any(re.match(r"(.*::)?python\b(?![-_])", each) for each in dependencies):
        dependencies.append("python")
    inputs["conda"] = {"channels": channels, "dependencies": dependencies, "variables": variables}
    _add_lines(inputs, pip, path.parent, workdir)
    inputs["python"] = None  # The file's own dependencies say which.


def _texts(value: Any) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(each, str) for each in value):
        raise TypeError
    return value
