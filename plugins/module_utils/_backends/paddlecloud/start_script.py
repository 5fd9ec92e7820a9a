"""The script that a node starts with. It carries the job's text, which the service's own quoting might change."""

from __future__ import annotations

import shlex

from ..._job.types import Intent
from ..._programs import frameworks, variables
from ..._programs.shell import command_line

ARCHIVE = "jobyard-workdir.tar.gz"

# A trainer and a parameter server may start in one folder, and then only the first unpacks.
_UNPACK = f"""\
if mkdir .jobyard/unpacking 2>/dev/null; then
    __jobyard_status=0
    tar -xzmf {ARCHIVE} --no-same-permissions || __jobyard_status=$?
    echo "$__jobyard_status" >.jobyard/unpacking/status
fi
until [ -s .jobyard/unpacking/status ]; do sleep 1; done
[ "$(cat .jobyard/unpacking/status)" = 0 ]
"""
_PLACE = """\
export JOB_DIR=$PWD JOB_ATTEMPT=1 JOB_DONE_FILE=$PWD/.jobyard/done JOB_HOSTFILE=$PWD/.jobyard/hosts-$$
IFS=, read -ra __jobyard_hosts <<<"${PADDLE_TRAINERS:-${POD_IP:-127.0.0.1}}"
printf '%s\\n' "${__jobyard_hosts[@]}" >"$JOB_HOSTFILE"
export NNODES=${PADDLE_TRAINERS_NUM:-${#__jobyard_hosts[@]}} LOCAL_WORLD_SIZE=1
export WORLD_SIZE=$NNODES MASTER_ADDR=${__jobyard_hosts[0]} MASTER_PORT=${PADDLE_PORT:-29500}
MASTER_PORT=${MASTER_PORT%%,*}
if [ "${TRAINING_ROLE-}" != PSERVER ]; then
    export NODE_RANK=${PADDLE_TRAINER_ID:-0} RANK=${PADDLE_TRAINER_ID:-0} LOCAL_RANK=0
fi
"""
_WITHOUT_PROCS = "((NNODES > 1)) || unset LOCAL_RANK\n"
# It is called after setup, whose exports outrank it and may change where the master is.
_TORCHRUN = """\
__jobyard_torchrun() {{
    if ((NNODES > 1)) && [ -n "${{RANK-}}" ]; then
        export PET_NNODES=${{PET_NNODES-{fewest}$NNODES}} PET_NODE_RANK=${{PET_NODE_RANK-$RANK}}
        export PET_MASTER_ADDR=${{PET_MASTER_ADDR-$MASTER_ADDR}} PET_MASTER_PORT=${{PET_MASTER_PORT-$MASTER_PORT}}
    fi
}}
"""
_PADDLE = """\
__jobyard_endpoints=$(printf "%s:$MASTER_PORT," "${__jobyard_hosts[@]}")
export PADDLE_TRAINER_ID=${PADDLE_TRAINER_ID:-0} PADDLE_TRAINERS_NUM=$NNODES
export PADDLE_TRAINER_ENDPOINTS=${PADDLE_TRAINER_ENDPOINTS:-${__jobyard_endpoints%,}}
export PADDLE_CURRENT_ENDPOINT=${PADDLE_CURRENT_ENDPOINT:-${POD_IP:-127.0.0.1}:$MASTER_PORT}
"""
# The trap on EXIT covers a setup that calls exit, and the other keeps a signal from looking like one.
_START = """\
__jobyard_start() {{ trap - EXIT; __jobyard_torchrun; cd "$JOB_DIR"; exec -- {command}; }}
trap 'exit 143' HUP INT TERM
trap '(($?)) || __jobyard_start' EXIT
{setup}
__jobyard_start
"""


def has_preparation(intent: Intent) -> bool:
    return any(holder.get(key) for holder in (intent["site"], intent["spec"]) for key in ("env", "setup", "framework"))


def script(intent: Intent, command: str | list[str], has_archive: bool) -> str:
    spec = intent["spec"]
    fixed = {name: value for name, value in variables.of_job(intent, {}).items() if name != "JOB_DIR"}
    setups = filter(None, [intent["site"].get("setup"), spec.get("setup")])
    return "".join(
        [
            "set -e -o pipefail\nmkdir -p .jobyard\n",
            _UNPACK if has_archive else "",
            _PLACE,
            "" if "procs" in spec else _WITHOUT_PROCS,
            _TORCHRUN.format(fewest="1:" if frameworks.is_standalone(command) else ""),
            _PADDLE if "framework" in spec else "",
            *(f"export {name}={shlex.quote(value)}\n" for name, value in fixed.items()),
            _START.format(
                command=shlex.join(command_line.command(command)),
                setup="\n".join(f"eval {shlex.quote(setup)}" for setup in setups),
            ),
        ]
    )
