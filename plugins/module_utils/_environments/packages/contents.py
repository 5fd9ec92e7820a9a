"""Reading what is installed in an environment."""

from __future__ import annotations

import json
import re
from pathlib import Path

from .inputs import Resolution, Versions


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
