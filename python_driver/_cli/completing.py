"""What a shell's Tab offers for the commands' values. No host is asked, so that it is quick and safe."""

import contextlib
from pathlib import Path

import click
from click.shell_completion import CompletionItem

from .. import _inventories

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
    """The hosts and groups of the inventories that are named before the cursor, or else of the default one."""
    sources = context.params.get("inventory") or ([_inventories.DEFAULT] if _inventories.default_applies() else [])
    hosts, groups = _inventories.names_in(sources)
    return sorted({name for name in ("localhost", *hosts, *groups) if name.startswith(typed) and name != "ungrouped"})
