"""The command that starts the runtime on a target, and what that command is sent first."""

from __future__ import annotations

import re
import shlex
from pathlib import Path

from ...module_utils._job.errors import NoPython
from ...module_utils._runtime import loader
from . import runtime
from .plugins import HostPlugins

PYTHON_STARTED = b"\njobyard-python\n"
_OLDEST_PYTHON = (3, 8)
_TOO_OLD_STATUS = 86

# Any Python can read this, down to 2.6. A terminal, which become may need, is told to pass bytes on as they are.
_FIRST_LINES = """\
import sys
del sys.path[0]
import os
if sys.version_info < {oldest}:
    sys.stdout.write("\\njobyard-too-old %s %s\\n" % (sys.version.split()[0], sys.executable))
    sys.exit({too_old})
if {is_pipe} and os.isatty(0):
    import tty
    tty.setraw(0)
os.write(1, "\\njobyard-python\\n".encode())
text = "".encode()
while len(text) < {size}:
    text += os.read(0, {size} - len(text)) or sys.exit(1)
exec(text)
"""
# ansible_python_interpreter may be several words. A shim, such as pyenv's, exits with 127 for a version that it lacks.
_SCRIPT = """\
{exports}
for __jobyard_python in {pythons}; do
    if [ -x "$__jobyard_python" ]; then set -- "$__jobyard_python"; else eval "set -- $__jobyard_python"; fi
    command -v "$1" >/dev/null 2>&1 || continue
    "$@" -ESsc {first_lines}
    __jobyard_status=$?
    case $__jobyard_status in {too_old} | 126 | 127) ;; *) exit $__jobyard_status ;; esac
done
printf '\\njobyard-no-python\\n'
for __jobyard_python in {others}; do
    "$__jobyard_python" -ESsc {report_if_fit} 2>/dev/null && break
done
exit 127
"""
_REPORT_IF_FIT = f"""\
import sys
if sys.version_info < {_OLDEST_PYTHON}:
    sys.exit(1)
print("jobyard-fit " + sys.executable)
"""


class Bootstrap:
    def __init__(self, plugins: HostPlugins, home: str | None, is_one_request: bool = False) -> None:
        self._plugins = plugins
        self._is_one_request = is_one_request
        call = f"\nmain({runtime.DIGEST!a}, {home!a}, {is_one_request})\n"
        self._loader = Path(loader.__file__).read_bytes() + call.encode()

    def command(self, input_file: str | None = None) -> str:
        """For any login shell. With `input_file`, stdin is that file, which is deleted at once."""
        plugins = self._plugins
        first_lines = _FIRST_LINES.format(
            oldest=_OLDEST_PYTHON, too_old=_TOO_OLD_STATUS, size=len(self._loader), is_pipe=not self._is_one_request
        )
        settings = [f"{name}={value}" for name, value in plugins.environment.items()]
        script = _SCRIPT.format(
            exports=shlex.join(["export", *settings]) if settings else "",
            pythons=shlex.join(plugins.pythons),
            first_lines=shlex.quote(first_lines),
            too_old=_TOO_OLD_STATUS,
            others=shlex.join(plugins.usual_pythons if plugins.is_python_chosen else []),
            report_if_fit=shlex.quote(_REPORT_IF_FIT),
        )
        if input_file:
            script = f"exec <{shlex.quote(input_file)}; rm -f {shlex.quote(input_file)} 2>/dev/null\n{script}"
        return f"/bin/sh -c {shlex.quote(_on_one_line(script))}"

    def first_input(self, with_runtime: bool = False) -> bytes:
        return self._loader + (self.runtime_input() if with_runtime else _with_size(b""))

    def runtime_input(self) -> bytes:
        return _with_size(runtime.packed_sources())

    def check_for_python(self, output: str) -> None:
        """Given what a command has printed that never became ready."""
        if "\njobyard-no-python" not in output:
            return
        too_old = re.search(r"^jobyard-too-old (\S+) (.*?)\r?$", output, re.MULTILINE)
        fit = re.search(r"^jobyard-fit (.*?)\r?$", output, re.MULTILINE)
        oldest = ".".join(map(str, _OLDEST_PYTHON))
        if too_old:
            problem = f"{too_old[2]} is Python {too_old[1]}, and jobyard needs {oldest} or later"
        elif self._plugins.is_python_chosen:
            problem = f"{self._plugins.pythons[0]} is missing or does not start"
        else:
            problem = "no Python is on PATH"
        mend = f"Install Python {oldest} or later, in your home if need be, and set ansible_python_interpreter to it."
        if fit:
            mend = f"Set ansible_python_interpreter to {fit[1]}."
        raise NoPython(self._plugins.host, problem, mend)


def _with_size(data: bytes) -> bytes:
    return len(data).to_bytes(loader.SIZE_BYTES, "big") + data


def _on_one_line(script: str) -> str:
    """The login shell sees it first. Even within quotes, csh minds newlines and `!`, and fish backslashes."""
    escaped = script.translate({ord(character): f"\\0{ord(character):03o}" for character in "\n!\\'"})
    return f"""eval "$(printf %b '{escaped}')\""""
