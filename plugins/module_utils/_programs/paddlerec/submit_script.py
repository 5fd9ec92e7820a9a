"""The submit script of PaddleRec's first `backend.yaml` format, as bash for each of its stages.

PaddleRec runs it in one shell. Here `package` runs on the controller and the two hooks on the target, so the shell's
variables and functions travel between them. They hold the keys, and so travel as a secret.
"""

from __future__ import annotations

import os
from typing import Literal

from ..._store.job_dir import NOTES

SHELL_STATE = "__jobyard_submit_script"
# In JOB_DIR: the command and the files, as before_submit_hook has left them.
CHOICE_FILE = f"{NOTES}/chosen"
# Unquoted, as PaddleRec passes it, so that it is split and its globs are expanded.
_PRINT_CHOICE = """printf '%s\\0' "${g_run_cmd-}" ${g_submitfiles-}"""

# Its arguments are a clean copy of the script, and the files for the state and for the choice.
# Like PaddleRec, it runs the script without -e.
PACKAGE = f"""\
__jobyard_script=$1 __jobyard_state=$2 __jobyard_choice=$3
set --
__jobyard_known=" $(compgen -v -X 'engine_*' | tr '\\n' ' ') "
source "$__jobyard_script"
declare -F package >/dev/null || {{ echo "$engine_submit_scrpit defines no function named package."; exit 127; }}
g_run_stage=package
package
__jobyard_status=$?
{{ set +eux; }} 2>/dev/null
((__jobyard_status == 0)) || exit "$__jobyard_status"
for __jobyard_name in $(compgen -v); do
    case $__jobyard_name in __jobyard_* | BASH* | FUNCNAME | PIPESTATUS | OLDPWD | _) continue ;; esac
    [[ $__jobyard_known == *" $__jobyard_name "* ]] || declare -p "$__jobyard_name"
done >"$__jobyard_state"
declare -f >>"$__jobyard_state"
cd "$engine_temp_path" && {_PRINT_CHOICE} >"$__jobyard_choice"
"""


def _hook(name: str) -> str:
    return f"""\
set +e +o pipefail
eval "${SHELL_STATE}"
unset {SHELL_STATE}
if declare -F {name} >/dev/null; then {name} || exit; fi
"""


HOOKS: dict[Literal["before_submit", "after_submit"], str] = {
    "before_submit": _hook("before_submit_hook") + f'cd "$JOB_DIR" && {_PRINT_CHOICE} >{CHOICE_FILE}\n',
    "after_submit": _hook("after_submit_hook"),
}


def choice_in(printed: bytes) -> tuple[str, list[str]]:
    command, *names = map(os.fsdecode, printed.split(b"\0")[:-1])
    return command, names
