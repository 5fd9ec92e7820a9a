"""What a job should find of its login, and the profiles that give it."""

import json
import shlex

from .cluster import built
from .modules import write_profile
from .user import command_lines

SECRET = "hunter2-of-the-profile"
# Bash that prints one line. Under `write_full_profile`, `expected` gives it.
SHOW = 'module load tool; echo "$(tool), $TOOL, $SCRATCH, $(greet), $(umask), $(ulimit -Sn)"'


def expected(home):
    return f"tool ran, loaded, {home}/scratch, hello, 0027, 777"


def append(profile, text):
    with profile.open("a") as file:
        file.write(f"{text}\n")


def write_full_profile(home, system="modules"):
    """A module system, SCRATCH, a function that is not exported, a umask and a soft limit."""
    profile = write_profile(home, system)
    append(profile, "greet() { echo hello; }\numask 027\nulimit -Sn 777")
    return profile


def write_profile_for(shell, home):
    """The same with Environment Modules in a shell's own language, less the function, which bash could not read."""
    start = built("modules/installed").resolve().parent / "usr/share/modules/init"
    write_profile(home, "modules").unlink()
    use, scratch = (shlex.quote(str(home / name)) for name in ("modulefiles", "scratch"))
    exported, limit = f"export SCRATCH={scratch}", "ulimit -Sn 777"
    name, lines = {
        "bash": (".profile", [f". {start}/bash", exported, limit]),
        "dash": (".profile", [f". {start}/sh", exported, limit]),
        "zsh": (".zprofile", [f". {start}/zsh", exported, limit]),
        "tcsh": (".login", [f"source {start}/tcsh", f"setenv SCRATCH {scratch}", "limit descriptors 777"]),
        "fish": (".config/fish/config.fish", ["status is-login; or exit", f"source {start}/fish", exported, limit]),
    }[shell]
    (home / name).parent.mkdir(parents=True, exist_ok=True)
    (home / name).write_text("\n".join([*lines, f"module use {use}", "umask 027", ""]))
    return home / name


def traces_of(secret, folder):
    """The files under a folder, profiles apart, that hold a secret, and the command lines that show it."""
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != ".profile"]
    lines = [line for line in command_lines().values() if secret.encode() in line]
    return [*(path for path in files if secret.encode() in path.read_bytes()), *lines]


def inventory(**variables):
    return "-e", json.dumps(variables)


def shown_in(place):
    return f'({SHOW}) >> "$MARKS/{place}"'
