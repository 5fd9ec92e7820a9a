"""The package stage of a backend.yaml: gathering its files in one folder, which is then frozen as a workdir is."""

from __future__ import annotations

import glob
import os
import shlex
import shutil
from pathlib import Path
from typing import TypedDict, final

from ....module_utils._job.errors import InvalidJob
from ....module_utils._programs.paddlerec import submit_script
from ....module_utils._store.logs import Masker
from ..controller import Packaged, Runner, Show

_STAGE = "The package stage failed, so nothing was submitted."
_PADDLEREC = "paddle-rec==1.8.5.1"


@final
class ScriptRecipe(TypedDict):
    """Of the first format, whose own script gathers the files."""

    variables: dict[str, str]
    script: str  # The text.
    credentials: list[str]  # To mask in its output.


@final
class PatternRecipe(TypedDict):
    """Of the second format."""

    folder: str
    patterns: list[str]
    command: str
    paddle: str  # As pip takes it.


def package(
    recipe: ScriptRecipe | PatternRecipe, scratch: Path, left_out: set[Path], show: Show, run: Runner
) -> Packaged:
    folder = scratch.resolve() / "files"
    folder.mkdir()
    try:
        return _by_script(recipe, folder, show, run) if "script" in recipe else _by_patterns(recipe, folder, left_out)
    except OSError as error:
        raise InvalidJob(f"{_STAGE} {error.filename}: {error.strerror}.") from None


def _by_patterns(recipe: PatternRecipe, folder: Path, left_out: set[Path]) -> Packaged:
    sources: list[Path] = []
    for pattern in recipe["patterns"]:
        names = glob.glob(os.path.expanduser(pattern), root_dir=recipe["folder"])
        matches = [path for path in sorted(Path(recipe["folder"], name) for name in names) if path.is_file()]
        if not matches:
            raise InvalidJob(f'{_STAGE} submit.files: "{pattern}" matches no file in {recipe["folder"]}.')
        sources += [path for path in matches if path.resolve() not in left_out]
    for source in dict.fromkeys(sources):
        _copy(source, folder)
    hook = folder / "before_hook.sh"
    if not hook.exists():  # The service's images have no PaddleRec, and another Paddle than the file asks for.
        paddle = shlex.quote(recipe["paddle"])
        hook.write_text(f"set -e\npip install {_PADDLEREC}\npip uninstall -y paddlepaddle\npip install {paddle}\n")
    return Packaged(folder, {"command": recipe["command"], "files": sorted(os.listdir(folder))}, {})


def _by_script(recipe: ScriptRecipe, folder: Path, show: Show, run: Runner) -> Packaged:
    script, state_file, choice_file = (folder.with_name(name) for name in ("script", "state", "choice"))
    script.write_bytes(os.fsencode(recipe["script"]))
    argv = ["bash", "--norc", "-c", submit_script.PACKAGE, "package", str(script), str(state_file), str(choice_file)]
    masker = Masker(recipe["credentials"])

    def show_masked(line: str) -> None:
        show(masker.feed(line.encode(), last=True).decode(errors="replace"))

    exit_code = run(show_masked, argv, {**recipe["variables"], "engine_temp_path": str(folder)})
    if exit_code or not choice_file.exists():
        raise InvalidJob(f"{_STAGE} {recipe['variables']['engine_submit_scrpit']} exited with {exit_code}.")
    command, listed = submit_script.choice_in(choice_file.read_bytes())
    # On the target, JOB_DIR is the folder. The shell has written its values between double quotes.
    state = os.fsdecode(state_file.read_bytes()).replace(str(folder), "${JOB_DIR}")
    names = [_inside(folder, name) for name in listed]
    if names != listed:
        state += f"g_submitfiles={shlex.quote(' '.join(names))}\n"
    return Packaged(folder, {"command": command, "files": names}, {submit_script.SHELL_STATE: state})


def _inside(folder: Path, name: str) -> str:
    """Bring a listed file into the folder. One that is missing from it may yet be made by before_submit_hook."""
    path = Path(os.path.normpath(folder / name))
    if folder not in path.parents:
        return _copy(path, folder)
    if path.is_symlink():
        source = path.resolve()
        path.unlink()
        shutil.copy(source, path)
    return str(path.relative_to(folder)) if os.path.isabs(name) else name


def _copy(source: Path, folder: Path) -> str:
    if (folder / source.name).exists():
        raise InvalidJob(f"{_STAGE} Two of the files are named {source.name}, and PaddleCloud keeps no folders.")
    shutil.copy(source, folder)
    return source.name
