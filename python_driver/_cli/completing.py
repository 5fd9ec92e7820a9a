"""What a shell's Tab offers for the commands' values. No host is asked, so that it is quick and safe."""

import contextlib
import os
from pathlib import Path

import click
from click.shell_completion import CompletionItem

JOB_FILE_SUFFIXES = (".yml", ".yaml", ".json", ".j2")
_MOST_BYTES = 1 << 20


def paths(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    return [CompletionItem(typed, type="file")]


def folders(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    return [CompletionItem(typed, type="dir")]


def jobs(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    """The names in this folder's job files, or else paths."""
    files = [path for path in Path().iterdir() if path.suffix in JOB_FILE_SUFFIXES] if "/" not in typed else []
    names = sorted({name for path in files for name in _names_in(path) if name.startswith(typed)})
    return [CompletionItem(name) for name in names] or paths(context, parameter, typed)


def _names_in(path: Path) -> list[str]:
    from ansible_collections.jobyard.core.plugins.module_utils._job import errors, fields
    from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile.document import Document

    with contextlib.suppress(OSError, errors.InvalidJob):
        if path.is_file() and path.stat().st_size < _MOST_BYTES:
            return [fields.parse(job)["name"] for job, _ in Document(path.read_bytes(), path.name).jobs()]
    return []


def targets(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    """The hosts and groups of the inventories that are named before the cursor, or else of Ansible's own."""
    names = ["localhost"]
    # Whatever Ansible has to say would land in the middle of the user's command line.
    with open(os.devnull, "w") as void, contextlib.redirect_stderr(void), contextlib.suppress(Exception, SystemExit):
        from ansible import constants
        from ansible.inventory.manager import InventoryManager
        from ansible.parsing.dataloader import DataLoader
        from ansible.plugins.loader import init_plugin_loader

        init_plugin_loader()
        sources = [os.path.expanduser(each) for each in context.params.get("inventory") or ()]
        inventory = InventoryManager(DataLoader(), sources or constants.DEFAULT_HOST_LIST)
        names += [*inventory.hosts, *(name for name, group in inventory.groups.items() if group.get_hosts())]
    return sorted({name for name in names if name.startswith(typed) and name != "ungrouped"})
