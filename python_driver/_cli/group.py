"""The group of commands, and what they all share."""

import contextlib
import functools
import os
import signal
import sys
from collections.abc import Callable, Sequence

import click

from .. import _inventories
from .._ansible import Settings
from .._channel import Channel
from .._client import Client
from .._errors import Conflict, InvalidJob, Unreachable
from . import completing
from .invocation import EXIT_BY_ERROR, INTERRUPTED, Invocation

_DETACHED = "Detached. Whatever was submitted goes on. Anything else needs another `jobyard run`."


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="jobyard")
def jobyard() -> None:
    """One job file, run on any cluster in an Ansible inventory.

    NAME is a job's name, or its job file.
    """


def command(
    name: str, follows: bool = False, needs_ansible: bool = True, cls: type[click.Command] = click.Command
) -> Callable[[Callable[..., int]], click.Command]:
    """Give a command the options that all share, an Invocation in their place, and the exit codes."""

    def decorate(body: Callable[..., int]) -> click.Command:
        @jobyard.command(name, cls=cls)
        @click.option(
            "-i",
            "--inventory",
            multiple=True,
            metavar="INV",
            help=f"An Ansible inventory.  [default: Ansible's, or else {_inventories.DEFAULT}]",
            shell_complete=completing.paths,
        )
        @click.option("-t", "--target", help="A host or group of the inventory.", shell_complete=completing.targets)
        @click.option("-e", "--extra-vars", multiple=True, metavar="K=V", help="An Ansible variable, or @FILE.")
        @click.option("-l", "--limit", metavar="PATTERN", help="Leave out hosts, as Ansible's --limit does.")
        @click.option("-v", "--verbose", count=True, help="Show Ansible's own output.")
        @click.option("--json", "as_json", is_flag=True, help="Print one JSON value on stdout, and nothing else.")
        @functools.wraps(body)
        def with_invocation(
            *,
            inventory: Sequence[str],
            target: str | None,
            extra_vars: Sequence[str],
            limit: str | None,
            verbose: int,
            as_json: bool,
            name: str | None = None,
            **options: object,
        ) -> int:
            has_default = not inventory and _inventories.default_applies()
            sources = [str(_inventories.default_path())] if has_default else inventory
            with contextlib.closing(Channel(Settings(sources, extra_vars, limit, verbose))) as channel:
                if needs_ansible:
                    channel.open()
                from .._terminal import Terminal  # Rich is slow to import, so that happens while Ansible starts.

                terminal = Terminal(as_json)
                invocation = Invocation(Client(channel, target, terminal), terminal, name, has_default)
                return _exit_code_of(functools.partial(body, invocation, **options), invocation, follows)

        return with_invocation

    return decorate


def _exit_code_of(body: Callable[[], int], invocation: Invocation, follows: bool) -> int:
    terminal = invocation.terminal
    try:
        invocation.client.channel.wait_until_ready()  # A status line would be drawn over Vault's prompt.
        terminal.status("Connecting")
        return body()
    except (InvalidJob, Conflict, Unreachable, TimeoutError) as error:
        terminal.error(str(error))
        return EXIT_BY_ERROR[type(error)]
    except KeyboardInterrupt:
        terminal.error(_DETACHED if follows else "Interrupted.")
        if follows:
            invocation.point_to_job()
        return INTERRUPTED
    except BrokenPipeError:  # As under `| head`. Click would exit with 1, which says that the job failed.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    finally:
        terminal.stop_status()


name_argument = click.argument("name", shell_complete=completing.jobs)
run_option = click.option("--run", type=click.IntRange(1), metavar="N", help="This run instead of the latest.")
detach_option = click.option("-d", "--detach", is_flag=True, help="Return as soon as the job is submitted.")
check_option = click.option("--check", is_flag=True, help="Show what would be done, and do nothing.")
set_option = click.option(
    "--set", "changes", multiple=True, metavar="KEY=VALUE", help="Change a field, as in env.LR=0.1."
)
