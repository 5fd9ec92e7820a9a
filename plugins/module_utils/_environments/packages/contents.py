"""An environment's files: reading what is installed, and adding what no installer has put there."""

from __future__ import annotations

import contextlib
import json
import os
import re
import stat
from pathlib import Path
from typing import BinaryIO

from ..._job.errors import InvalidJob
from ..._store.logs import Masker
from .inputs import OwnPackage, Resolution, Versions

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


def normal_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def site_packages(prefix: Path) -> Path | None:
    # conda has a link python3.1 beside python3.12.
    return next((path for path in prefix.glob("lib/p*/site-packages") if not path.parent.is_symlink()), None)


def _conda_versions(prefix: Path) -> Versions:
    """The files are called NAME-VERSION-BUILD.json."""
    parts = [path.stem.rsplit("-", 2) for path in sorted(prefix.glob("conda-meta/*.json"))]
    return {each[0]: each[1] for each in parts}


def python_version(prefix: Path) -> str | None:
    if not (prefix / "pyvenv.cfg").exists():
        return _conda_versions(prefix).get("python")
    version = re.search(r"^version_info = (\S+)", (prefix / "pyvenv.cfg").read_text(errors="replace"), re.MULTILINE)
    return version[1] if version else None


def resolution_of(prefix: Path) -> Resolution:
    versions, folder = {}, site_packages(prefix)
    for info in sorted(folder.glob("*.dist-info")) if folder else ():
        if (info / "INSTALLER").exists() and (info / "INSTALLER").read_text().strip() == "uv":
            name, _, version = info.stem.partition("-")
            source = json.loads((info / "direct_url.json").read_bytes()) if (info / "direct_url.json").exists() else {}
            commit = source.get("vcs_info", {}).get("commit_id")
            versions[normal_name(name)] = f"{version} at {commit}" if commit else version
    resolution: Resolution = {"python": python_version(prefix), "versions": versions}
    if (prefix / "conda-meta").exists():
        resolution["conda"] = _conda_versions(prefix)
    return resolution


def differences(own: Resolution, pinned: Resolution) -> list[str]:
    """Another platform may need other packages, so only those that both have count."""

    def flat(resolution: Resolution) -> Versions:
        return {**resolution.get("conda", {}), **resolution["versions"], "python": minor(resolution["python"])}

    ours, theirs = flat(own), flat(pinned)
    return [f"{name} {ours[name]}, not {theirs[name]}" for name in ours if ours[name] != theirs.get(name, ours[name])]


def minor(version: str | None) -> str:
    return ".".join((version or "").split(".")[:2])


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
