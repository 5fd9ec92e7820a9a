"""`jobyard init`."""

import contextlib
import dataclasses
import os
import shlex
import sys
import tempfile
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import click

from .. import _inventories, _prompts
from .._channel import Channel
from .._client import Client, Detected
from .._errors import InvalidJob
from .group import command
from .helping import exit_code_of_findings
from .invocation import Invocation


@command("init", needs_ansible=False)
@click.argument("name", metavar="HOST")
def _init(invocation: Invocation) -> int:
    """Look at an ssh host, write it into the default inventory, and check it.

    HOST is an alias from ssh's configuration, a host's name, or USER@HOST. With -i, that file gets the host.
    """
    from .. import _doctor
    from .._init import entry, inventory_file, showing

    terminal, settings = invocation.terminal, invocation.client.channel.settings
    path = _path_to_write(invocation)
    host, typed = entry.as_typed(invocation.name or "", settings.extra_vars)
    is_new = not _is_listed(host, path)
    detected = _detect(invocation, path, host, typed if is_new else None)
    if not terminal.as_json:
        showing.show(host, detected)
    variables: dict[str, object] = {}
    if is_new:
        can_ask = not terminal.as_json and sys.stdin.isatty() and _prompts.has_terminal()
        variables = {**typed, **entry.variables_for(detected, _ask if can_ask else None)}
        text = inventory_file.entry_text(host, variables)
        inventory_file.add_host(path, text)
        terminal.notice(f"Added to {path}:\n{textwrap.indent(text.rstrip(), '  ')}")
        if "jobyard_data" in variables.keys() - typed.keys():
            terminal.notice("Sites delete old files from scratch space, so fetch the results that you want to keep.")
    else:
        terminal.notice(f"{host} is already in {path}, which stays as it is.")
    fitting, given = entry.backend_of(detected["found"]), detected["backend"]
    if not is_new and not given:
        terminal.warning(f"Its entry names no back end. Add jobyard_backend: {fitting}.")
    elif given and entry.has_other_scheduler(detected["found"], given) and "jobyard_backend" not in typed:
        terminal.warning(f"{host} has {fitting}, but the inventory gives it jobyard_backend: {given}.")
    with _connected(invocation, [path], host, "Checking") as client:
        checked = client.doctor(job=False, timeout=None).findings
    if terminal.as_json:
        found = {"found": detected["found"], "findings": checked}
        terminal.json({"host": host, "inventory": str(path), "changed": is_new, "added": variables, **found})
    else:
        _doctor.show(checked, terminal)
    code = exit_code_of_findings(checked)
    if code == 0:
        is_taken = path == _inventories.default_path() and _inventories.default_applies()
        where = shlex.join(["-t", host] if is_taken else ["-i", str(path), "-t", host])
        terminal.notice(f"Next, in your project's folder:  jobyard run {where} -- python train.py")
    return code


def _path_to_write(invocation: Invocation) -> Path:
    sources = invocation.client.channel.settings.inventory
    if invocation.client.target:
        raise InvalidJob("init takes its host without -t, as in: jobyard init hpc")
    path = Path(os.path.expanduser(sources[0])) if sources else _inventories.default_path()
    if sources[1:] or path.suffix not in (".yml", ".yaml") or path.is_dir():
        raise InvalidJob(f"init writes into one YAML file. Give -i a .yml file, or no -i for {_inventories.DEFAULT}.")
    return path


def _is_listed(host: str, path: Path) -> bool:
    hosts, groups = _inventories.names_in([str(path)]) if _inventories.has_content(path) else ([], [])
    if host in (*groups, "all", "ungrouped") and host not in hosts:
        raise InvalidJob(f'"{host}" is a group of the inventory. Give a host, or another alias for it.')
    return host in hosts


def _detect(invocation: Invocation, path: Path, host: str, new_variables: Mapping[str, object] | None) -> Detected:
    """A new host has an inventory of its own until it has answered, so a slip in its name is not written down."""
    from .._init import inventory_file

    sources = [path] if _inventories.has_content(path) else []
    with tempfile.TemporaryDirectory(prefix="jobyard-") as folder:
        if new_variables is not None:
            sources.append(Path(folder, "new-host.yml"))
            inventory_file.add_host(sources[-1], inventory_file.entry_text(host, new_variables))
        with _connected(invocation, sources, host, f"Looking at {host}") as client:
            return client.detect()


@contextlib.contextmanager
def _connected(invocation: Invocation, sources: list[Path], host: str, status: str) -> Iterator[Client]:
    terminal = invocation.terminal
    settings = dataclasses.replace(invocation.client.channel.settings, inventory=[*map(str, sources)])
    terminal.stop_status()  # It would be drawn over Vault's prompt.
    with contextlib.closing(Channel(settings)) as channel:
        channel.open()
        channel.wait_until_ready()
        terminal.status(status)
        yield Client(channel, host, terminal)
    terminal.stop_status()


def _ask(question: str, answers: Sequence[str], default: str | None) -> str | None:
    while True:
        typed = (_prompts.ask(f"{question} ({', '.join(answers)}) [{default or 'none'}] ", False) or "").strip()
        matching = [typed] if typed in answers else [each for each in answers if each.startswith(typed)]
        if not typed or len(matching) == 1:
            return matching[0] if typed else default
