"""The `jobyard` command."""

from .._interrupts import exiting_at_once

with exiting_at_once():
    import gc
    import io
    import itertools
    import json
    import signal
    import sys
    from typing import NoReturn

    import click

    from .._errors import InvalidJob
    from . import acting, entering, helping, initialising, reading, running  # noqa: F401 - Each adds its commands.
    from .group import jobyard
    from .invocation import EXIT_BY_ERROR, INTERRUPTED


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Logs are UTF-8 in any locale, and so is the rest.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    # Unwinding removes the private folder, and stops Ansible.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(jobyard.main(standalone_mode=False))
    except click.ClickException as error:
        if "--json" in itertools.takewhile(lambda word: word != "--", sys.argv):
            print(json.dumps({"error": error.format_message()}))
        else:
            error.show()
        sys.exit(EXIT_BY_ERROR[InvalidJob])
    except (click.Abort, KeyboardInterrupt):
        sys.exit(INTERRUPTED)
    finally:
        gc.freeze()  # Or Python would search all its objects for garbage as it exits.
