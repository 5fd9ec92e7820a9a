"""A scheduler's commands that run nothing, and give the answers that they were made with."""

import itertools

from ansible_collections.jobyard.core.plugins.module_utils._backends.batch.commands import Answer

NEXT = "\n--next--\n"


def answering(dialect, text):
    """Each command prints the next part of `text`, and succeeds."""
    commands = dialect({"backend": dialect.label.lower().replace(" ", ""), "env": {}})
    outputs = itertools.cycle(text.split(NEXT))
    commands.run = lambda *_, **__: Answer(0, next(outputs), "")
    return commands
