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
        from .._backends.host import supervise

        supervise.supervise(*arguments)
    elif command == "host-point":
        from .._backends.host import sweep

        sweep.supervise_point(*arguments)
    elif command == "slurm":
        from .._backends.slurm.allocation import supervise as on_slurm

        on_slurm.supervise(*arguments)
    elif command == "slurm-follow":
        from .._backends.slurm.allocation import nodes

        nodes.follow(*arguments)
    elif command == "slurm-warn":
        from .._backends.slurm.allocation import steps

        steps.warn_on_order(*arguments)
    elif command == "slurm-listen":
        from .._backends.slurm.allocation import steps

        steps.report_signals()
    elif command == "yarn-master":
        from .._backends.yarn.allocation import master

        master.supervise()
    elif command == "yarn-container":
        from .._backends.yarn.allocation import container

        container.supervise(*arguments)
    elif command == "dml":
        from .._programs.dml import rank

        rank.run(*arguments)
    elif command == "singa":
        from .._programs.singa import node_setup

        node_setup.prepare(*arguments)
    else:
        from .answering import COMMANDS

        reply = COMMANDS[command](json.loads(arguments[0] if arguments else sys.stdin.buffer.read()))
        # Login scripts print things too, so the reply has a line of its own and a prefix.
        print(f"\n{REPLY_PREFIX}{json.dumps(reply)}")
