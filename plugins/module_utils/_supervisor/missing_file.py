"""A first job often names a script that it has not shipped, or a `python` that the node does not have."""

from __future__ import annotations

import re

from .._job.types import Intent, Outcome

_COMPLAINTS = (
    r"can't open file '(.+)': \[Errno 2\]",  # Python's.
    r"^(?:\S+: (?:line )?[0-9]+: |(?:ba)?sh: )?(\S+): No such file or directory$",  # Of bash, and of the supervisor.
    r"^\S+: [0-9]+: cannot open (\S+): No such file",  # Of dash.
)
_RELATIVE_FILE = re.compile(r"[^/~].*(/.+|\.[A-Za-z]+)")  # A bare word is a program that is not on PATH.
_NO_PYTHON = re.compile(r"(?:^|: )python: (?:command not found|No such file or directory)$", re.MULTILINE)
_NOT_FOUND = 127


def advice_on_missing_file(intent: Intent, outcome: Outcome) -> str | None:
    spec = intent["spec"]
    said = "\n".join(outcome.get("log_tail", ())) if outcome.get("reason") == "error" else ""
    if _NO_PYTHON.search(said) and outcome.get("exit_code") == _NOT_FOUND:
        return "there is no python on its PATH. Write python3, or give the job packages, which bring one"
    if "workdir" in spec or "chdir" in spec:
        return None
    commands = f"{spec.get('setup', '')} {spec.get('run', '')}"
    for path in (path for pattern in _COMPLAINTS for path in re.findall(pattern, said, re.MULTILINE)):
        # Python gives the whole path, with links resolved, so only JOB_DIR's own name is sure to be in it.
        name = path.rpartition(f"/{intent['job_dir'].rpartition('/')[2]}/")[2]
        if _RELATIVE_FILE.fullmatch(name) and name in commands:
            return f'{name} was not shipped, since the job has no workdir. Add "workdir: ." to ship its folder'
    return None
