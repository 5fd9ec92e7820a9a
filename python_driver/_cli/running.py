"""`jobyard run`, with a job file or with a command."""

import contextlib
import json
import os
import re
import sys
from collections.abc import Callable, Mapping
from typing import TypeVar

import click

from .._client import Answer
from .._errors import Conflict, InvalidJob
from . import completing
from .group import check_option, command, detach_option, set_option
from .invocation import Invocation

_Body = TypeVar("_Body", bound=Callable[..., int])
_FIELD_OPTIONS = {
    "name": ("name", "NAME", "The job's name.  [default: that of the script]"),
    "nodes": ("nodes", "N", "How many nodes."),
    "procs": ("procs", "N", "Processes per node."),
    "gpus": ("resources.gpus", "N", "GPUs per node."),
    "cpus": ("resources.cpus", "N", "CPUs per node."),
    "memory": ("resources.memory", "SIZE", "Memory per node, as in 16G."),
    "time": ("time", "T", "The time limit, as in 4h."),
    "image": ("image", "IMAGE", "A container image, as in docker://ubuntu:24.04."),
    "packages": ("packages", "LIST|FILE", "As in torch,numpy, or none.  [default: the folder's requirements]"),
}
_NO_PACKAGES = "none"
_PACKAGES_FILE = re.compile(r"(?!-|.*://).*\.(txt|in|toml|lock|ya?ml)")
# A comma before a version or within the extras belongs to one requirement.
_BETWEEN_REQUIREMENTS = re.compile(r",\s*(?![\s<>=!~]|[^\[]*\])")
_USAGE = "Give a job file, or a command after --, as in: jobyard run --gpus 1 -- python train.py"


class _RunCommand(click.Command):
    """Click drops the `--`, by which a command differs from a job file."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        own, words = args[:end], args[end + 1 :]
        if len(words) == 1 and words[0].endswith(completing.JOB_FILE_SUFFIXES):
            own, words = args, []
        try:
            rest = super().parse_args(ctx, own)
        except click.UsageError as error:
            is_stray = isinstance(error, click.NoSuchOption) or "extra argument" in error.message
            if is_stray and not words:
                raise click.UsageError(f"{error.format_message()}\n{_USAGE}", ctx) from None
            raise
        if bool(words) == (ctx.params["name"] is not None) and not ctx.resilient_parsing:
            raise click.UsageError(f"A job file has its own command. {_USAGE}" if words else _USAGE, ctx)
        ctx.params["words"] = words
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["[OPTIONS]", "FILE | -- COMMAND..."]


def _field_options(body: _Body) -> _Body:
    for option, (_, metavar, text) in reversed(_FIELD_OPTIONS.items()):
        body = click.option(f"--{option}", f"job_{option}", metavar=metavar, help=text)(body)
    return body


@command("run", follows=True, cls=_RunCommand)
@click.argument("name", metavar="FILE", required=False, shell_complete=completing.paths)
@detach_option
@click.option("--again", is_flag=True, help="Start a new run although the same job has succeeded.")
@click.option("--resume", is_flag=True, help="Go on in the last run's folder although the job has changed.")
@click.option("--resume-from", type=click.IntRange(1), metavar="N", help="Go on in the folder of run N.")
@check_option
@set_option
@_field_options
def _run(
    invocation: Invocation,
    *,
    words: list[str],
    detach: bool,
    again: bool,
    resume: bool,
    resume_from: int | None,
    check: bool,
    changes: tuple[str, ...],
    **given: str | None,
) -> int:
    """Submit a job file, or a command with the current folder, and follow its log to the end."""
    file = invocation.name or ""
    settings = [*_settings_of(given, os.path.dirname(file)), *(["resume=true"] if resume else []), *changes]
    if resume_from:
        settings.append(f"resume_from={resume_from}")
    if words:
        return _run_command(invocation, words, settings, detach, again, check)
    if file.endswith(".py"):
        raise InvalidJob(f"{file} is not a job file. To run it, put this after your options: -- python {file}")
    answer = invocation.client.run_file(file, check, wait=not detach, again=again, set=settings)
    return invocation.conclude_submit(answer, detach, check)


def _run_command(
    invocation: Invocation, words: list[str], settings: list[str], detach: bool, again: bool, check: bool
) -> int:
    from .._command_job import as_job_file, job_of  # A job file is read in Ansible's process.

    terminal, client = invocation.terminal, invocation.client
    job = job_of(words, settings, client.target)
    invocation.name = job["name"]
    if "packages" in job and not any(setting.startswith("packages=") for setting in settings):
        terminal.notice(f"Packages come from {job['packages']}. --packages {_NO_PACKAGES} leaves them out.", "dim")

    def submit(saved_as: str | None = None) -> Answer:
        try:
            return client.run_listed([job], is_one=True, check=check, saved_as=saved_as, wait=not detach, again=again)
        except Conflict as conflict:  # Its mends are written for a job file.
            raise Conflict(f"{conflict}\nHere, --name gives another name, and --set KEY=VALUE sets a field.") from None

    if not check:
        return invocation.conclude_submit(submit(), detach, check)
    terminal.stop_status()
    if terminal.as_json:
        answer = submit()
        terminal.json([{**record, "job_file": as_job_file(job)} for record in answer.records])
    else:
        terminal.document(as_job_file(job))
        with contextlib.redirect_stdout(sys.stderr):  # So that `> job.yml` gets the job file alone.
            answer = submit(_file_of_stdout())
            terminal.stop_status()
    invocation.warn_of_silences(answer)
    return 0


def _file_of_stdout() -> str | None:
    """If it is in the current folder. It would otherwise pass for a new file of the job."""
    with contextlib.suppress(OSError):
        stdout = os.fstat(1)
        return next((os.path.realpath(name) for name in os.listdir() if os.path.samestat(os.lstat(name), stdout)), None)
    return None


def _settings_of(given: Mapping[str, str | None], job_folder: str) -> list[str]:
    settings = []
    for option, (field, _, _) in _FIELD_OPTIONS.items():
        value = given[f"job_{option}"]
        if value == "":  # As from a variable that is not set.
            raise InvalidJob(f"--{option} is empty. Give it a value, or leave it out.")
        if value is not None:
            settings.append(f"{field}={packages_field(value, job_folder) if field == 'packages' else value}")
    return settings


def packages_field(typed: str, job_folder: str) -> str:
    """The value for --set. A path starts at the current folder here, and at the job file's there."""
    if typed == _NO_PACKAGES:
        return ""
    if _PACKAGES_FILE.fullmatch(typed):
        return os.path.relpath(os.path.expanduser(typed), os.path.realpath(job_folder))
    return json.dumps([each.strip() for each in _BETWEEN_REQUIREMENTS.split(typed) if each.strip()], ensure_ascii=False)
