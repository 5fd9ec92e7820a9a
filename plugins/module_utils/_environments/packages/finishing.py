"""What a build does to an environment's files besides running the installers."""

from __future__ import annotations

import contextlib
import json
import os
import stat
from pathlib import Path
from typing import BinaryIO

from ..._job.errors import InvalidJob
from ..._store.logs import Masker
from .contents import normal_name, site_packages
from .inputs import OwnPackage

SITE_PACKAGES = "site-packages"  # In the controller's archive, whose Python may be another.
# Both sh and Python can read this. Unlike a path after #!, it may be long, and may move.
_SCRIPT = """\
#!/bin/sh
'''exec' "$(dirname "$(realpath "$0")")/python" "$0" "$@"
' '''
import sys
from {module} import {first}
if __name__ == "__main__":
    sys.exit({function}())
"""
_NO_PIP = """\
#!/bin/sh
echo "packages: this environment has no pip, since other jobs share it. Add what you need to packages." >&2
exit 1
"""
_IMPORT_PATH = (
    "import os, sys; 'JOB_DIR' in os.environ and "
    "sys.path.append(os.path.normpath(os.path.join(os.environ['JOB_DIR'], {!a})))\n"
)


def _for_python(prefix: Path) -> Path:
    folder = site_packages(prefix)
    if not folder:
        raise InvalidJob("packages: the environment has no Python. Add python to its dependencies.")
    return folder


def add_own_package(prefix: Path, package: OwnPackage) -> None:
    """As an editable install would, except that the code is that of whichever run is asking."""
    folder, name = _for_python(prefix), normal_name(package["name"]).replace("-", "_")
    (folder / f"_jobyard_{name}.pth").write_text(_IMPORT_PATH.format(package["folder"]))
    info = folder / f"{name}-{package['version']}.dist-info"
    info.mkdir(exist_ok=True)
    metadata = f"Metadata-Version: 2.1\nName: {package['name']}\nVersion: {package['version']}\n"
    (info / "METADATA").write_text(metadata, encoding="utf-8")
    lines = []
    for group, entries in package["entry_points"].items():
        lines += [f"[{group}]\n", *(f"{key} = {value}\n" for key, value in entries.items())]
    (info / "entry_points.txt").write_text("".join(lines), encoding="utf-8")
    for command, target in package["entry_points"].get("console_scripts", {}).items():
        module, _, function = (part.strip() for part in target.partition("[")[0].partition(":"))
        script = prefix / "bin" / os.path.basename(command)
        script.unlink(missing_ok=True)  # It may be a link into the cache.
        text = _SCRIPT.format(module=module, first=function.partition(".")[0], function=function)
        script.write_text(text, encoding="utf-8")
        script.chmod(0o755)


def mask_sources(prefix: Path, secrets: list[str]) -> None:
    """An installer notes the URL that a package has come from."""
    folder = site_packages(prefix)
    for file in folder.glob("*.dist-info/direct_url.json") if folder else ():
        source = json.loads(file.read_bytes())
        source["url"] = Masker(secrets).feed(source["url"].encode(), last=True).decode()
        file.unlink()  # It may be a link into the cache.
        file.write_text(json.dumps(source))


def cover_pip(prefix: Path) -> None:
    """The next pip on PATH would list and change another Python's packages."""
    for script in (prefix / "bin/pip", prefix / "bin/pip3"):
        if not os.path.lexists(script):
            script.write_text(_NO_PIP)
            script.chmod(0o755)


def protect_linked_files(prefix: Path) -> None:
    """A write to a file that is linked from the cache would reach other environments."""
    for parent, _, names in os.walk(prefix):
        for path in (os.path.join(parent, name) for name in names):
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode) and status.st_nlink > 1 and status.st_mode & 0o222:
                with contextlib.suppress(PermissionError):  # It is from a cache of the site's.
                    os.chmod(path, status.st_mode & ~0o222)


def unpack_fetched(archive: BinaryIO, prefix: Path) -> None:
    import tarfile  # Every submit would pay for the import.

    folder = _for_python(prefix).relative_to(prefix)
    with tarfile.open(fileobj=archive, mode="r|gz") as packed:
        for member in packed:
            top, _, rest = member.name.partition("/")
            if top == SITE_PACKAGES:
                member.name = str(folder / rest)
            if member.isfile():
                (prefix / member.name).unlink(missing_ok=True)  # It may be a link into conda's cache.
                packed.extract(member, prefix)
