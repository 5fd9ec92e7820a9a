"""How a command runs in a container, so that nothing depends on what a runtime does with signals, codes and variables.

The runtime starts a shell, the warden. That outlives every signal, and so swallows those that a runtime passes on.
It starts the command and reports its exit code. Then it keeps the container open for what the command has left running.

    3   orders: a script with the variables and the command. Its end tells the warden to leave
    4   reports: the line "up" when the command's process waits for its orders, and later the exit code
    5   the command's output
    6   held for as long as the container lives
    7   one more for the command

For `jobyard shell` there is a simpler one. It reports only the exit code, and 5, 6 and 7 are stdout, stderr and stdin.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping

from .._programs.variables import as_bytes

DESCRIPTORS = range(3, 8)
UP = b"up"
NOT_STARTED = 125
_SIGNALS = "HUP INT QUIT ABRT USR1 USR2 ALRM TERM TSTP TTIN TTOU XCPU VTALRM PROF"
_AWAIT_ORDERS = 'echo up >&4; exec 4>&-; read -r shell <&3 && exec "$shell" -s <&3'
# A signal that is caught has its default in a child, and one that is ignored would stay so.
_WARDEN = f"""\
trap : {_SIGNALS}
exec 2>/dev/null
(exec /bin/sh -c "$1" "$2" >&5 2>&5 5>&- 6>&-)
code=$?
trap '' {_SIGNALS}
echo $code >&4
exec 5>&- 7>&-
while read -r line; do :; done <&3
"""
# A session's leader that opens a terminal takes it, unless it is taken.
_SHELLS_WARDEN = f"""\
trap : {_SIGNALS}
exec 2>/dev/null
[ -t 7 ] && true </proc/self/fd/7
(read -r shell <&3 && exec "$shell" -s <&3 >&5 2>&6 4>&- 5>&- 6>&-)
echo $? >&4
"""
FOR_SHELL = ["/bin/sh", "-c", _SHELLS_WARDEN, "warden"]
_FUNCTION = re.compile(rb"BASH_FUNC_([\w:.@+-]+)(?:%%|\(\))")
_CLEAR = b'for name in $(compgen -e); do unset -v "$name" 2>/dev/null; done; unset -v name'


def command(token: str) -> list[str]:
    """What the runtime is to run."""
    return ["/bin/sh", "-c", _WARDEN, "warden", _AWAIT_ORDERS, token]


def waiting_command_line(token: str) -> bytes:
    """As /proc shows it between "up" and the orders."""
    return as_bytes("\0".join(["/bin/sh", "-c", _AWAIT_ORDERS, token, ""]))


def orders(
    argv: list[str],
    variables: Mapping[bytes, bytes],
    folder: str,
    umask: int,
    is_complete: bool = False,
    descriptor: int | None = None,
    is_for_shell: bool = False,
) -> bytes:
    """Every value is quoted, and goes by this pipe alone: a runtime would show it to `inspect`, or evaluate it.

    With `is_complete`, the image's own variables are dropped. The command gets 7 as `descriptor`.
    """
    functions = {match[1]: variables[match[0]] for match in map(_FUNCTION.fullmatch, variables) if match}
    lines = [b"umask %o" % umask, b"cd %s || exit %d" % (_quoted(os.fsencode(folder)), NOT_STARTED)]
    if is_complete:
        lines.append(_CLEAR)
    for name, value in {**variables, b"PWD": os.fsencode(folder)}.items():
        if re.fullmatch(rb"[A-Za-z_]\w*", name):
            lines.append(b"command export %s=%s" % (name, _quoted(value)))
    lines += [b"%s %s\nexport -f %s" % (name, body, name) for name, body in functions.items()]
    moved = b"" if descriptor is None else b"%d>&7" % descriptor
    words = b" ".join(_quoted(as_bytes(word)) for word in argv)
    lines.append(b"exec %s %s 3<&- %s 7>&-" % (words, b"<&7" if is_for_shell else b"</dev/null", moved))
    shell = b"bash" if functions or is_complete or moved else b"/bin/sh"
    # In braces, a script that is cut short does nothing.
    return b"\n".join([shell, b"{", *lines, b"}\n"])


def dismissal(exit_code: int) -> bytes:
    """The orders for a command that is no longer wanted."""
    return b"/bin/sh\nexit %d\n" % exit_code


def _quoted(text: bytes) -> bytes:
    return shlex.quote(text.decode("latin-1")).encode("latin-1")
