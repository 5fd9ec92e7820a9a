"""Putting into a line what has stopped Ansible before, or outside, jobyard's task."""

import re
from collections.abc import Sequence

from ._errors import InvalidJob, JobyardError, Unreachable

_NO_TERMINAL = (
    "Without a terminal jobyard cannot ask for a password, and Vault wants one. "
    "Keep it in a file, and name that as vault_password_file in ansible.cfg."
)


def explain(output: str, extra_vars: Sequence[object], folder: str) -> JobyardError:
    """`output` is what Ansible has written on stderr."""
    from . import _extra_vars  # It imports PyYAML, which a call that goes well has no use for.

    for extra in extra_vars:
        if isinstance(extra, str):
            _extra_vars.check(extra, folder)
    output = re.sub(r"\x1b\[[0-9;]*m|\r", "", output)
    # The first is getpass's warning where it finds no terminal.
    if "Password input may be echoed" in output and "EOFError (ctrl-d) on prompt" in output:
        return InvalidJob(_NO_TERMINAL)
    causes = _causes(output)
    if not causes:
        last_words = f" Its last words:\n{output[-1000:].strip()}" if output.strip() else ""
        return Unreachable(f"Ansible ended without an answer.{last_words}")
    message = "Ansible says: " + " ".join(cause.rstrip(". ") + "." for cause in causes)
    is_mishap = re.search("dead state|Unexpected Exception|User interrupted", output)
    return Unreachable(message) if is_mishap else InvalidJob(message)


def _causes(output: str) -> list[str]:
    warnings = re.findall(r"\[WARNING\]: +(?:\* )?(.+)", output)
    # Each inventory plugin has its say, and the first only that the file is not meant for it.
    causes = [text for text in warnings if "Failed to parse" in text and "no root 'plugin' key" not in text][:1]
    errors = re.findall(r"(?:\[ERROR\]:|ERROR!) (.+)", output) or re.findall(r'FAILED! => .*"msg": "(.+)"', output)
    # Before 2.19, the first line about a broken file says neither what is wrong nor where.
    syntax = re.search(r"loading YAML\.\s+(.+)\s+The error appears to be in '(.+)': line (\d+)", output)
    causes += [syntax.expand(r"YAML parsing failed: \2:\3: \1")] if syntax else errors[:1]
    causes += re.findall(r"^(?:ERROR|ansible\.errors\.AnsibleOptionsError): (.+)", output, re.MULTILINE)[-1:]
    return causes
