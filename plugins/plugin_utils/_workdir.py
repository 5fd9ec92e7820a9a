"""Which files of a workdir are shipped."""

from __future__ import annotations

import os
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from ..module_utils._job import globs
from ..module_utils._job.errors import InvalidJob
from ..module_utils._job.files import IGNORE_MARKER
from ..module_utils._job.job_dir import NOTES

MOST_FILES = 100_000
MOST_BYTES = 2 << 30


def shipped_files(root: Path, include: list[str], job_file: Path | None) -> list[str]:
    """List the files and links to ship, relative to the root. No file is read."""

    @cache
    def is_left_out(folder: Path) -> bool:
        if folder == root:
            return False
        is_ours = folder.name in (".git", NOTES) or (folder / IGNORE_MARKER).exists()
        return is_ours or folder.is_symlink() or is_left_out(folder.parent)

    included = []
    for pattern in include:
        matches = globs.matching(root, [pattern])
        if not matches:
            raise InvalidJob(f'include: "{pattern}" matches nothing in {root}.')
        included += [root / name for name in matches]
    sizes: dict[str, int] = {}
    total = 0
    for source in (_unignored(root, in_repository=any((each / ".git").exists() for each in root.parents)), included):
        for path in source:
            name = str(path.relative_to(root))
            is_wanted = path != job_file and path.name != ".git" and not is_left_out(path.parent)
            if name in sizes or not is_wanted or not os.path.lexists(path):
                continue
            status = path.lstat()
            if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                sizes[name] = status.st_size
                total += status.st_size
            if len(sizes) > MOST_FILES or total > MOST_BYTES:
                raise InvalidJob(
                    f"workdir: {root} holds more than {MOST_FILES:,} files or {MOST_BYTES >> 30} GiB; "
                    f"the largest so far is {max(sizes, key=sizes.__getitem__)}. "
                    "Keep data on the target, and list it in .gitignore."
                )
    return sorted(sizes)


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
