"""Searching for what must not be there: the secret, and processes that have outlived their job or session."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from clusters import mounts
from support.user import command_lines

from .sites import Site
from .tally import Breach, Finding


def _files_in(root: Path) -> Iterator[str]:
    yield str(root)
    for folder, _, names in os.walk(root):
        yield from (os.path.join(folder, name) for name in names)


def in_files(secret: str, roots: Iterable[Path]) -> Iterator[Finding]:
    for root in roots:
        for file in _files_in(root):
            with contextlib.suppress(OSError):  # It has gone meanwhile.
                if (
                    stat.S_ISREG(os.lstat(file).st_mode)
                    and secret.encode() in os.fsencode(file) + Path(file).read_bytes()
                ):
                    yield Breach.LEAK, f"in {file}"


def in_command_lines(secret: str) -> Iterator[Finding]:
    for line in command_lines().values():
        if secret.encode() in line:
            yield Breach.LEAK, f"in the command line {line[:200]!r}"


def schedulers_files(site: Site) -> list[Path]:
    """Its spool and its nodes' folders, which it empties as jobs end. HDFS may hold the secret while a run lasts."""
    own = [each for each in site.scratch.iterdir() if each != site.temporary]
    if site.backend == "yarn":
        return [each for each in (site.scratch / "hadoop").iterdir() if not each.name.startswith("datanode")]
    return own


def all_files(site: Site) -> list[Path]:
    """Stores, logs, homes, every answer, the scheduler's files, HDFS, and both ends' temporary files."""
    temporary = []
    for each in [each for folder in ("/tmp", "/var/tmp", "/dev/shm") for each in Path(folder).iterdir()]:
        with contextlib.suppress(FileNotFoundError):
            if each.lstat().st_uid in (mounts.UID, mounts.SERVICE_UID):
                temporary.append(each)
    return [site.folder, site.scratch, *temporary]


def survivors(site: Site) -> Iterator[Finding]:
    """For a site whose jobs have all ended, and whose sessions and connections have been closed."""
    for pid in site.pids():
        line = processes.read_proc(pid, "cmdline")
        is_users = f"\nUid:\t{mounts.UID}\t".encode() in processes.read_proc(pid, "status")
        is_in_container = "/application_" in processes.link_of(pid, "cwd")
        if line and (is_users or is_in_container):
            yield Breach.SURVIVOR, f"process {pid} on the cluster: {line[:200]!r}"
    for line in site.user.processes():
        yield Breach.SURVIVOR, f"a process on the laptop: {line[:200]!r}"


def queued_jobs(site: Site) -> Iterator[Finding]:
    for job in site.queued():
        yield Breach.SURVIVOR, f"the scheduler still has job {job}"
