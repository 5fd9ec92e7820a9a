"""The two programs of docs/reference/submitit.md, and what they print."""

import re
import subprocess
import sys

from .cluster import ROOT

_PAGE = (ROOT / "docs/reference/submitit.md").read_text()
WITH_SUBMITIT, WITH_JOBYARD, PRINTED = re.findall(r"^```(?:py|text)\n(.*?)^```", _PAGE, re.MULTILINE | re.DOTALL)


def printed_by(program, user, **variables):
    (user.folder / "program.py").write_text(program)
    command, environment = [sys.executable, "program.py"], user.environment | variables
    return subprocess.check_output(command, cwd=user.folder, env=environment, stdin=subprocess.DEVNULL, text=True)
