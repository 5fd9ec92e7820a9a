"""The zipapp's entry point. Each command imports only what it needs, since start-up is most of its cost."""

from __future__ import annotations

import json
import sys

from .entry_points import entry_point_of

REPLY_PREFIX = "jobyard-reply "
# YARN needs Ansible's HTTP client, which only a module has.
SERVED_HERE = ("host", "slurm", "paddlecloud")
# These have logs in files, and are followed with no more than a question in argv.
FOLLOWED_HERE = ("host", "slurm")


def main() -> None:
    command, *arguments = sys.argv[1:]
    entry_point = entry_point_of(command)
    if entry_point:
        entry_point(*arguments)
    else:
        from .answering import COMMANDS

        reply = COMMANDS[command](json.loads(arguments[0] if arguments else sys.stdin.buffer.read()))
        # Login scripts print things too, so the reply has a line of its own and a prefix.
        print(f"\n{REPLY_PREFIX}{json.dumps(reply)}")
