"""The job that `jobyard run -- COMMAND` stands for, as a job file would have it."""

import contextlib
import os
import pwd
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import yaml
from ansible_collections.jobyard.core.plugins.module_utils._job import fields
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import JobError
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile.overrides import with_settings

from ._errors import InvalidJob

_SCRIPT_SUFFIXES = (".py", ".ipynb", ".sh", ".bash", ".r", ".jl", ".m", ".pl", ".rb", ".js", ".lua", ".jar")
_INTERPRETER = re.compile(r"(python|pypy)[0-9.]*|torchrun|accelerate|bash|sh|env|Rscript|julia")
_LAUNCHER_MODULE = re.compile(r"\w+\.(distributed|commands|launcher)\.\w+|mpi4py(\.\w+)?|cProfile|pdb")
_OWN_ENVIRONMENT = ("uv", "poetry", "pixi", "pdm", "hatch", "pipenv", "conda", "mamba", "micromamba")


def job_of(words: Sequence[str], settings: list[str], target: str | None) -> dict[str, Any]:
    """`settings` are KEY=VALUE, as for --set. The job's paths start at the current folder."""
    _check_program(words[0])
    given = {"name": name_of(words), **({"target": target} if target else {}), "workdir": "."}
    try:
        job: dict[str, Any] = with_settings({**given, "run": list(words)}, settings)[0]
        spec = fields.parse(job)
    except JobError as error:
        raise InvalidJob(str(error)) from None
    if "workdir" in spec:
        folder = Path(os.path.expanduser(spec["workdir"]))
        check_is_no_home(Path(os.path.realpath(folder)), "--set workdir=")
        brings_its_own = "image" in spec or PurePosixPath(words[0]).name in _OWN_ENVIRONMENT
        if "packages" not in job and not brings_its_own and (file := _packages_file_in(folder)):
            job["packages"] = os.path.normpath(os.path.join(spec["workdir"], file))
    last = job.pop("run")
    return {key: value for key, value in {**job, "run": last}.items() if value != ""}


def name_of(words: Sequence[str]) -> str:
    """After the script or module that the command runs, or else after its program."""
    cleaned = re.sub(r"[^A-Za-z0-9_.-]+", "-", _subject_of(words)).lstrip("_.-")[:64].rstrip("-")
    return cleaned or "job"


def _subject_of(words: Sequence[str]) -> str:
    program = PurePosixPath(words[0])
    if "/" in words[0] and not _INTERPRETER.fullmatch(program.name):
        return program.stem
    takes_module = False
    for before, word in zip(["", *words], words, strict=False):
        path = PurePosixPath(word)
        if takes_module and before == "-m" and not _LAUNCHER_MODULE.fullmatch(word):
            return word
        if path.suffix.lower() in _SCRIPT_SUFFIXES and "=" not in word and before != "-c":
            return path.stem
        takes_module = takes_module or bool(_INTERPRETER.fullmatch(path.name))
    return program.name


def _check_program(word: str) -> None:
    if re.match(r"[A-Za-z_]\w*=", word):
        name = word.partition("=")[0]
        raise InvalidJob(f"No shell reads the command, so {name}=… sets nothing. Put --set env.{name}=… before --.")
    if "/" not in word and word.endswith((".py", ".sh")) and os.path.isfile(word):
        interpreter = "python" if word.endswith(".py") else "bash"
        raise InvalidJob(f"{word} would be sought on PATH, and not in its folder. Write {interpreter} {word}.")
    if " " in word and not word.startswith("/") and not os.path.exists(word):
        raise InvalidJob(
            "No shell reads the command, so its first word must be a program. Leave out the quotes, or write: "
            f"-- bash -c {shlex.quote(word)}"
        )


def check_is_no_home(folder: Path, option: str) -> None:
    homes = [os.path.expanduser("~")]
    with contextlib.suppress(KeyError):  # As in a container.
        homes.append(pwd.getpwuid(os.getuid()).pw_dir)
    real_homes = [Path(os.path.realpath(home)) for home in homes]
    # The second is a home that is mounted from another machine, or that belongs to another account.
    is_home = folder in real_homes or os.path.isdir(folder / ".ssh")
    if is_home or any(home.is_relative_to(folder) for home in real_homes):
        raise InvalidJob(
            f"{folder} {'is a home folder' if is_home else 'holds your home folder'}, and all of it would be shipped. "
            f"Run this in your project's folder, or add `{option}` to ship nothing."
        )


def _packages_file_in(folder: Path) -> str | None:
    has_project = _lists_dependencies(folder / "pyproject.toml")
    if has_project and (folder / "uv.lock").is_file():
        return "pyproject.toml"
    if (folder / "requirements.txt").is_file():
        return "requirements.txt"
    if has_project:
        return "pyproject.toml"
    return next((name for name in ("environment.yml", "environment.yaml") if (folder / name).is_file()), None)


def _lists_dependencies(path: Path) -> bool:
    """Many a pyproject.toml only has the settings of tools."""
    import tomllib

    try:
        project = tomllib.loads(path.read_text("utf-8-sig")).get("project")
    except OSError:
        return False
    except ValueError:
        return True  # Reading the job will say what is wrong with it.
    return isinstance(project, dict) and "dependencies" in project


class _Dumper(yaml.SafeDumper):
    """It writes mappings as blocks, and each list and text on one line."""

    def represent_data(self, data: object) -> yaml.Node:
        if isinstance(data, list):
            return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)
        if isinstance(data, str) and re.fullmatch(r"0|[1-9][0-9]*|true|false", data):  # These need no quotes here.
            return self.represent_scalar(f"tag:yaml.org,2002:{'int' if data.isdigit() else 'bool'}", data)
        if isinstance(data, str) and not data.isprintable():
            return self.represent_scalar("tag:yaml.org,2002:str", data, style='"')
        return super().represent_data(data)


def as_job_file(job: dict[str, Any]) -> str:
    return yaml.dump(job, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize)
