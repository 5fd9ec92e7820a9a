"""Which files of a workdir are shipped."""

from __future__ import annotations

import bisect
import os
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path

from ...module_utils._job import globs
from ...module_utils._job.errors import InvalidJob
from ...module_utils._store.files import IGNORE_MARKER
from ...module_utils._store.job_dir import NOTES
from . import sensitive

MOST_FILES = 100_000
MOST_BYTES = 2 << 30


class Selection:
    """The files and links that a workdir ships."""

    def __init__(self, root: Path, include: list[str], never: set[Path]) -> None:
        self.sources: dict[str, Path] = {}  # By the name in JOB_DIR, the path on the controller.
        self.withheld: dict[str, str] = {}  # What `include` would ship, and what it is.
        self._root = root
        self._include = include
        self._never = never
        self._passwords = sensitive.password_files()
        self._repository = next((each for each in (root, *root.parents) if (each / ".git").exists()), None)
        self._is_closed = cache(self._is_closed_folder)
        self._environment = cache(self._environment_around)
        self._sizes: dict[str, int] = {}
        self._total = 0
        self._matched: set[str] = set()
        self._listed: dict[str, Path] = {}
        self._listed_bytes = 0
        self._links: list[str] = []
        included = self._included(root, "")
        in_repository = any((each / ".git").exists() for each in root.parents)
        for source in (_unignored(root, in_repository), sorted(included)):
            for path in source:
                name = "/".join(path.parts[len(root.parts) :])  # relative_to is slow.
                if name not in self._listed and (status := self._status_if_shippable(path)):
                    self._listed[name] = path
                    self._listed_bytes += status.st_size
                    self._add(name, path, status, included.get(path, []), ())
        for pattern in include:
            if pattern not in self._matched:
                raise InvalidJob(f'include: "{pattern}" matches nothing in {root}.')

    def former_sources(self) -> dict[str, Path] | None:
        """What the first release shipped, if that differs. It withheld nothing, and followed no link."""
        if len(self._listed) > MOST_FILES or self._listed_bytes > MOST_BYTES:
            return None
        return None if self._listed == self.sources else self._listed

    def links(self) -> dict[str, str]:
        """The shipped links that lead to nothing shipped, each with its destination from the top of JOB_DIR."""
        found = {name: _destination(name, self.sources[name]) for name in self._links}
        folders = {str(folder) for name in self.sources for folder in Path(name).parents} if found else set()

        def is_shipped(name: str) -> bool:
            through_link = any(str(folder) in found for folder in Path(name).parents)
            return name in self.sources or name in folders or through_link

        return {name: destination for name, destination in sorted(found.items()) if not is_shipped(destination)}

    def _included(self, folder: Path, prefix: str) -> dict[Path, list[str]]:
        """What `include` matches in a folder that arrives under this prefix, each with the patterns that do."""
        paths: dict[Path, list[str]] = {}
        for pattern in self._include:
            if pattern.startswith(prefix):
                for name in globs.matching(folder, [pattern[len(prefix) :]]):
                    paths.setdefault(folder / name, []).append(pattern)
                    self._matched.add(pattern)
        return paths

    def _status_if_shippable(self, path: Path) -> os.stat_result | None:
        if path in self._never or path.name == ".git" or self._is_closed(path.parent):
            return None
        try:
            status = path.lstat()
        except OSError:  # Git also lists a tracked file that has been deleted.
            return None
        return status if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode) else None

    def _is_top(self, folder: Path) -> bool:
        return folder in (self._root, self._repository, folder.parent)

    def _is_closed_folder(self, folder: Path) -> bool:
        if self._is_top(folder):
            return False
        is_ours = folder.name in (".git", NOTES) or (folder / IGNORE_MARKER).exists()
        return is_ours or folder.is_symlink() or self._is_closed(folder.parent)

    def _environment_around(self, folder: Path) -> Path | None:
        if self._is_top(folder):
            return None
        return self._environment(folder.parent) or (folder if sensitive.is_virtual_environment(folder) else None)

    def _add(
        self, name: str, path: Path, status: os.stat_result, patterns: list[str], followed: tuple[Path, ...]
    ) -> None:
        """`patterns` are those of `include` that match it. `followed` holds the links through which it was reached."""
        environment = self._environment(path.parent)
        if environment and not sensitive.names_environment(patterns, environment, followed):
            self.withheld[os.path.relpath(environment, self._root)] = "a virtual environment"
            return
        if stat.S_ISLNK(status.st_mode):
            if path not in followed and self._follow(name, path, patterns, followed):
                return
            self._links.append(name)
        elif not (patterns and sensitive.names_file(patterns, name)):
            secret = sensitive.secret_in(path, status.st_size, self._passwords)
            if secret:
                self.withheld[name] = secret
                return
        self.sources[name], self._sizes[name] = path, status.st_size
        self._total += status.st_size
        if len(self._sizes) > MOST_FILES or self._total > MOST_BYTES:
            raise InvalidJob(
                f"workdir: {self._root} holds more than {MOST_FILES:,} files or {MOST_BYTES >> 30} GiB; "
                f"the largest so far is {max(self._sizes, key=self._sizes.__getitem__)}. "
                "Keep data on the target, and list it in .gitignore."
            )

    def _follow(self, name: str, link: Path, patterns: list[str], followed: tuple[Path, ...]) -> bool:
        """Ship what a link leads to in its place, if the link would dangle. Says whether there was anything."""
        shipped_folder = Path(os.path.realpath(followed[-1])) if followed else self._root
        leaves = _destination(str(link.relative_to(shipped_folder)), link).split("/")[0] == ".."
        real = Path(os.path.realpath(link))
        if not (leaves and self._repository and real.is_relative_to(self._repository) and real.exists()):
            return False
        if not real.is_dir():
            included = {real: patterns} if patterns else {}
        else:
            included = self._included(real, f"{name}/")
            for each in globs.matching(real, ["**"]) if patterns else ():
                included.setdefault(real / each, []).extend(patterns)
        before = len(self.sources)
        for path in sorted({*self._unignored_under(real), *included}):
            if status := self._status_if_shippable(path):
                self._add(str(name / path.relative_to(real)), path, status, included.get(path, []), (*followed, link))
        return len(self.sources) > before

    def _unignored_under(self, path: Path) -> list[Path]:
        first = last = bisect.bisect_left(self._whole_repository, path)
        while last < len(self._whole_repository) and self._whole_repository[last].is_relative_to(path):
            last += 1
        return self._whole_repository[first:last]

    @cached_property
    def _whole_repository(self) -> list[Path]:
        return sorted(_unignored(self._repository)) if self._repository else []


def _destination(name: str, link: Path) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(name), os.readlink(link)))


def _unignored(folder: Path, in_repository: bool = False) -> Iterator[Path]:
    if in_repository or (folder / ".git").exists() or (folder / ".gitignore").exists():
        paths = [folder / os.fsdecode(name) for name in _ask_git(folder).split(b"\0") if name]
    else:
        paths = list(folder.iterdir())
    for path in paths:
        if not path.is_dir() or path.is_symlink():
            yield path
        elif not (path / IGNORE_MARKER).exists():  # Git names a submodule as one entry.
            yield from _unignored(path)


def _ask_git(folder: Path) -> bytes:
    """Only git knows all its rules, and which files are tracked although a rule matches them."""
    environment = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_INDEX_FILE")}
    environment["LC_ALL"] = "C"  # One of its messages is read below.

    def git(*arguments: str) -> subprocess.CompletedProcess[bytes]:
        try:
            return subprocess.run(["git", *arguments], cwd=folder, env=environment, capture_output=True)
        except FileNotFoundError:
            raise InvalidJob(f"workdir: git is needed to honour the ignore rules of {folder}. Install git.") from None

    listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    ignored = git("check-ignore", "--quiet", "--no-index", ".")
    # A repository that git will not read, such as another user's, has rules all the same, so its error must show.
    if (folder / ".git").exists() or (ignored.returncode and b"not a git repository" not in ignored.stderr):
        result = git(*listing)
    else:  # It is in no repository, or in one that ignores all of it: only its own rules apply.
        with tempfile.TemporaryDirectory() as empty:
            git("init", "--quiet", "--bare", "--template=", empty)
            result = git(f"--git-dir={empty}", "--work-tree=.", *listing)
    if result.returncode:
        raise InvalidJob(f"workdir: git cannot list {folder}: {result.stderr.decode(errors='replace').strip()}")
    return result.stdout
