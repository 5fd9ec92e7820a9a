"""Where the installers run: with which variables, in which folders, and inside which image."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..._programs.variables import as_bytes, environment
from ..._store.logs import Masker, harmless
from ..builder import Builder, failed
from ..descriptor import Launch, Wanted
from ..registry import ENVIRONMENTS
from ..site_setup import as_text, run_setup
from . import indexes
from .descriptor import CACHE


class Workplace:
    def __init__(self, builder: Builder, where: str, cache: Path | None) -> None:
        self.builder = builder
        self.scratch = builder.scratch
        self.variables = builder.variables
        self.cache = cache  # None leaves the installers their own.
        self._where = where

    def run(
        self, argv: list[str], failure: str, variables: Mapping[str, str] | None = None, folder: Path | None = None
    ) -> None:
        launch = self._wrapped(Launch(argv, environment(variables or self.variables, {}), folder or self.scratch))
        self.builder.run(
            launch.argv, f"packages: {self._where}, {failure}:", as_text(launch.environment), launch.folder
        )

    def succeeds(self, argv: list[str], variables: Mapping[str, str]) -> bool:
        launch = self._wrapped(Launch(argv, environment(variables, {}), self.scratch))
        words = list(map(as_bytes, launch.argv))
        return not subprocess.run(words, cwd=launch.folder, env=launch.environment, capture_output=True).returncode

    def write(self, name: str, text: str) -> str:
        path = self.scratch / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(as_bytes(text))
        return str(path)

    def in_reach(self, file: str) -> str:
        """A path under which a command can read one of this machine's files."""
        return file

    def with_settings_in_reach(self, variables: dict[str, str]) -> dict[str, str]:
        """Variables by which an installer finds this machine's files of settings."""
        return variables

    def _wrapped(self, launch: Launch) -> Launch:
        return launch


class _Enclosed(Workplace):
    """Inside the job's outer environments."""

    wanted: Wanted
    folders: list[Path]

    def in_reach(self, file: str) -> str:
        return str(shutil.copy(file, tempfile.mkdtemp(dir=self.scratch)))

    def with_settings_in_reach(self, variables: dict[str, str]) -> dict[str, str]:
        home = indexes.home(variables)
        named = {"NETRC": home / ".netrc", "CONDARC": home / ".condarc", "SSL_CERT_FILE": "", "UV_CONFIG_FILE": ""}
        paths = {name: variables.get(name) or str(default) for name, default in named.items()}
        copies = {name: self.in_reach(path) for name, path in paths.items() if os.path.isfile(path)}
        *system, user = indexes.uv_files(variables)
        for name, own in (("XDG_CONFIG_DIRS", system), ("XDG_CONFIG_HOME", [user])):
            for path in filter(os.path.isfile, own):
                self.write(f"{name}/uv/uv.toml", path.read_text(errors="surrogateescape"))
                copies[name] = str(self.scratch / name)
        return {**variables, **copies}

    def _wrapped(self, launch: Launch) -> Launch:
        for name, own in reversed(self.wanted.outer.items()):
            launch = ENVIRONMENTS[name].wrap_build(self.wanted, own, launch, self.folders)
        return launch


@contextlib.contextmanager
def target_workplace(wanted: Wanted, builder: Builder, build: Path) -> Iterator[Workplace]:
    builder.scratch.mkdir(mode=0o700, exist_ok=True)
    with contextlib.ExitStack() as stack:
        # In the store, since the installers copy from a cache on another file system, and link from one on the same.
        cache = wanted.folder / CACHE
        if not _has_locks(wanted.folder):
            cache = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jobyard-")))
        cache.mkdir(exist_ok=True)
        place = Workplace(builder, f"on {wanted.host}", cache)
        if wanted.outer:
            place = _Enclosed(builder, f"on {wanted.host}", cache)
            place.wanted, place.folders = wanted, [build, builder.scratch, cache]
        elif wanted.site.get("setup"):
            place.variables = _after_setup(wanted, builder)
        yield place


def _has_locks(folder: Path) -> bool:
    """The installers lock their caches."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _after_setup(wanted: Wanted, builder: Builder) -> dict[str, str]:
    """A failure is not passed over, since the build might then use another index than the site's."""
    setup = run_setup(wanted.site["setup"], builder.variables)
    if setup.variables is None:
        failure = (
            f"packages: jobyard_setup also runs before a build, and on {wanted.host} it has failed. "
            'Put what only a job can do under `if [ -n "$JOB_DIR" ]`.'
        )
        raise failed(failure, harmless(Masker(builder.secrets).feed(setup.output, last=True).decode(errors="replace")))
    return setup.variables
