"""The way to a runtime that an earlier module call has installed. It spares packing, sending and compiling a module."""

from __future__ import annotations

import hashlib
import json
import re
import shlex
from typing import Any

from ..module_utils._runtime.main import REPLY_PREFIX
from ._transport.runtime import DIGEST

# A zip that is whole ends in a record of 22 bytes.
_SCRIPT = """\
home={home}
note=$home/interpreters/{key}
if [ -O "$note" ] && read -r tag python <"$note" && [ -x "$python" ]; then
    runtime=$home/runtime/{digest}-$tag.pyz
    tail -c 22 -- "$runtime" 2>/dev/null | grep -q ^PK && exec {python} -IS "$runtime" call
fi
cat >/dev/null
empty=false
[ ! -e "$home" ] && [ -x "${{home%/*}}" ] && empty=true
printf '\\n{prefix}{{"needs_module": true, "has_no_store": %s}}\\n' $empty
"""
_DEFAULT_HOME = """$(
home=${JOBYARD_HOME:-.jobyard} && first=${home%%/*}
case $first in
    ("") ;;
    ("~") home=$HOME${home#?} ;;
    ("~"*) home=$(getent passwd "${first#?}" | cut -d: -f6)${home#"$first"} ;;
    (*) home=$HOME/$home ;;
esac
printf %s "$home"
)"""


def home_in_shell(site: dict[str, Any]) -> str:
    """A word for the store's path, as `Store` resolves it."""
    home = site.get("home")
    if home is None:
        return _DEFAULT_HOME
    if home.startswith("/"):
        return shlex.quote(home)
    user, _, rest = home.partition("/")
    if re.fullmatch(r"~[\w.-]*", user):
        return f"{user}/{shlex.quote(rest)}"
    return f'"$HOME"/{shlex.quote(home)}'


def key_of(host: str, chosen_python: list[str]) -> str:
    """Hosts may share a home and differ in their Python, and a user may choose another."""
    return hashlib.sha256(json.dumps([host, chosen_python]).encode()).hexdigest()[:16]


def script(site: dict[str, Any], key: str, chosen_python: list[str]) -> str:
    """It takes a request on stdin, and replies as the module would, or that the module is needed."""
    python = shlex.join(chosen_python) or '"$python"'
    return _SCRIPT.format(home=home_in_shell(site), key=key, python=python, digest=DIGEST, prefix=REPLY_PREFIX)
