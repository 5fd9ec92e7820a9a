"""The zipapp's entry point. Each command imports only what it needs, since start-up is most of its cost."""

from __future__ import annotations

import json
import sys

REPLY_PREFIX = "jobyard-reply "
# YARN needs Ansible's HTTP client, which only a module has.
SERVED_HERE = ("host", "slurm", "paddlecloud")
# These have logs in files, and are followed with no more than a question in argv.
FOLLOWED_HERE = ("host", "slurm")


def main() -> None:
    command, *arguments = sys.argv[1:]
    if command == "host":
        from . import on_host

        on_host.supervise(*arguments)
    elif command == "host-point":
        from . import host_sweep

        host_sweep.supervise_point(*arguments)
    elif command == "slurm":
        from . import on_slurm

        on_slurm.supervise(*arguments)
    elif command == "slurm-follow":
        from . import slurm_allocation

        slurm_allocation.follow(*arguments)
    elif command == "slurm-warn":
        from . import slurm_steps

        slurm_steps.warn_on_order(*arguments)
    elif command == "slurm-listen":
        from . import slurm_steps

        slurm_steps.report_signals()
    elif command == "yarn-master":
        from . import yarn_master

        yarn_master.supervise()
    elif command == "yarn-container":
        from . import yarn_container

        yarn_container.supervise(*arguments)
    elif command == "dml":
        from . import dml

        dml.run(*arguments)
    elif command == "singa":
        from . import singa

        singa.prepare(*arguments)
    else:
        from .answering import COMMANDS

        reply = COMMANDS[command](json.loads(arguments[0] if arguments else sys.stdin.buffer.read()))
        # Login scripts print things too, so the reply has a line of its own and a prefix.
        print(f"\n{REPLY_PREFIX}{json.dumps(reply)}")
