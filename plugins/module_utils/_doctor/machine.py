"""The programs, login environment and folders that every job needs."""

from __future__ import annotations

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .._backends.registry import backend_named
from .._job.errors import InvalidJob
from .._job.messages import Finding
from .._job.types import Site
from .._machine import login
from .._store import files
from .._store.data_root import data_root_of, refuse_variable
from .._store.store import Store
from .findings import failed, ok, refused, warning

_LITTLE_SPACE = 1 << 30
_PRINT_VERSION = "import sys; print(*sys.version_info[:3], sep='.'); sys.exit(sys.version_info < (3, 8))"


def programs(site: Site) -> list[Finding]:
    return [_python(site), _system()]


def profile(site: Site, host: str) -> Finding:
    """Later checks in this process see what the login shell has answered."""
    try:
        login.capture(site, host)
    except InvalidJob as refusal:
        # Elsewhere a job inherits nothing from the target, though its hooks do.
        verdict = failed if backend_named(site["backend"]).load().passes_environment else warning
        problem, words, mend = str(refusal).replace(f"On {host}, ", "", 1).partition(" To see ")
        return verdict("login", problem.rstrip("."), (words + mend).strip())
    return ok("login", f"the login profile gives {len(login.variables())} variables and functions")


def folders(site: Site, host: str) -> list[Finding]:
    store, backend = Store(site.get("home")), site["backend"]
    try:
        refuse_variable("jobyard_home", site.get("home"))
        findings = [_folder("home", store.path, backend)]
    except InvalidJob as refusal:
        findings = [refused("home", refusal)]
    try:
        if site.get("data"):
            findings.append(_folder("data", data_root_of(store, site, host), backend))
    except InvalidJob as refusal:
        findings.append(refused("data", refusal))
    return findings


def _python(site: Site) -> Finding:
    own = f"Python {platform.python_version()} at {sys.executable}"
    # Under a scheduler, only the nodes need to have it.
    if "python" not in site or not backend_named(site["backend"]).uses_inventory_hosts:
        return ok("python", own)
    mend = "Set jobyard_python to Python 3.8 or later, or leave it out."
    try:
        argv = [os.path.expanduser(site["python"]), "-IS", "-c", _PRINT_VERSION]
        answer = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        return failed("python", f"jobyard_python cannot be started: {error}", mend)
    if answer.returncode:
        return failed("python", f"jobyard_python, {site['python']}, is not Python 3.8 or later", mend)
    return ok("python", f"{own}, and {answer.stdout.decode(errors='replace').strip()} as jobyard_python")


def _system() -> Finding:
    if not os.path.exists("/proc/sys/kernel/random/boot_id"):
        return failed("system", f"{platform.system()} without Linux's /proc", "Choose a target that runs Linux.")
    bash = shutil.which("bash")
    if not bash:
        return failed("system", f"there is no bash on PATH ({os.environ.get('PATH')})", "Install bash.")
    return ok("system", f"Linux {platform.release()}, with {bash}")


def _folder(check: str, path: Path, backend: str) -> Finding:
    choose = f"Set jobyard_{check} to a folder"
    # A folder that is missing stays so. A submit would make it inside this one.
    existing = next(each for each in (path, *path.parents) if os.path.lexists(each))
    try:
        with tempfile.TemporaryDirectory(prefix=".jobyard-doctor-", dir=existing) as name:
            trial = Path(name, "trial")
            files.replace(trial, {})
            try:
                os.link(trial, trial.with_name("link"))
            except OSError as error:
                problem = f"{path} does not allow hard links ({error.strerror}), by which jobyard publishes its files"
                return failed(check, problem, f"{choose} on a local disk, NFS, Lustre or GPFS.")
        volume = os.statvfs(existing)
    except OSError as error:
        return failed(check, f"{path} cannot be written: {error.strerror}", f"{choose} that you may write to.")
    free = volume.f_bavail * volume.f_frsize
    if volume.f_blocks and free < _LITTLE_SPACE:  # Some network file systems give no size.
        return warning(check, f"{path} has only {free >> 20} MiB free", f"{choose} with more space, or free some.")
    fault = backend_named(backend).checks().fault_of_home(path, volume) if check == "home" else None
    if fault:
        return fault
    space = f", and has {free >> 30:,} GiB free" if volume.f_blocks else ""
    return ok(check, f"{path} takes files and hard links{space}")
