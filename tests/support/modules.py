"""Login profiles as a site writes them, with the real Environment Modules or the real Lmod."""

import shlex

from .cluster import built, make_folder

SYSTEMS = ("modules", "lmod")


def write_profile(home, system):
    """Give a home a .profile that exports SCRATCH and sets up one of SYSTEMS, with a module named `tool`.

    `module load tool` sets TOOL=loaded, and puts a program `tool`, which prints "tool ran", first on PATH.
    """
    start = built("modules/installed").resolve().parent / f"etc/profile.d/{system}.sh"
    assert start.exists(), f"{system} is not one of {SYSTEMS}"
    scratch, modulefiles, programs = home / "scratch", home / "modulefiles", home / "tool/bin"
    for folder in (scratch, modulefiles, programs):
        make_folder(folder)
    (programs / "tool").write_text("#!/bin/sh\necho tool ran\n")
    (programs / "tool").chmod(0o755)
    (modulefiles / "tool").write_text(f"#%Module\nsetenv TOOL loaded\nprepend-path PATH {{{programs}}}\n")
    profile = home / ".profile"
    profile.write_text(
        f". {shlex.quote(str(start))}\n"
        f"module use {shlex.quote(str(modulefiles))}\n"
        f"export SCRATCH={shlex.quote(str(scratch))}\n"
    )
    return profile
