"""The commands that change a job."""

import os

import click
from ansible_collections.jobyard.core.plugins.module_utils._job.types import Record

from .._errors import InvalidJob, Unreachable
from .group import check_option, command, detach_option, name_argument, run_option, set_option
from .invocation import EXIT_BY_ERROR, Invocation


@command("retry", follows=True)
@name_argument
@detach_option
@check_option
@set_option
@run_option
def _retry(invocation: Invocation, detach: bool, check: bool, changes: tuple[str, ...], run: int | None) -> int:
    """Run a job that did not succeed again, from its stored snapshot."""
    answer = invocation.client.control(invocation.subject, "retry", check, wait=not detach, set=changes, run=run)
    return invocation.conclude_submit(answer, detach, check)


@command("cancel")
@name_argument
@click.option("--force", is_flag=True, help="Free the name even if the job is not known to have stopped.")
def _cancel(invocation: Invocation, force: bool) -> int:
    """End a job's active runs, and wait until they are gone."""

    def show(record: Record) -> None:
        if not record["changed"]:
            invocation.terminal.notice(f"{record['name']} had already ended.")
        invocation.terminal.ending({**record, "log_tail": []})

    invocation.terminal.status("Cancelling")
    invocation.show(invocation.client.control(invocation.subject, "cancel", force=force), show)
    return 0


@command("remove")
@click.argument("name", required=False)
@click.option("--older-than", metavar="T", help="Only runs that ended this long ago, as in 30d, of NAME or all jobs.")
@click.option("--purge", is_flag=True, help="Delete the JOB_DIRs too, with their checkpoints.")
@check_option
def _remove(invocation: Invocation, older_than: str | None, purge: bool, check: bool) -> int:
    """Delete the records and logs of a job that is not active, or old runs."""
    from . import disk

    if invocation.name is None and older_than is None:
        raise InvalidJob("Give a job's name, or --older-than for the old runs of every job.")
    if invocation.name is None and invocation.has_default_inventory and not invocation.client.target:
        raise InvalidJob(
            "Without a name, this would remove jobs on every host of the default inventory. "
            "Choose with -t, as in -t localhost, or -t all for the hosts in it."
        )
    subject, terminal = {} if invocation.name is None else invocation.subject, invocation.terminal
    answer = invocation.client.control(subject, "remove", check, older_than=older_than, purge=purge)
    invocation.warn_of_silences(answer)
    if terminal.as_json:
        terminal.json([{**record, "disk": disk.rows_of(record["name"], answer.disk)} for record in answer.records])
    else:
        disk.show_table(answer.disk)
        for record in answer.records if older_than is None else []:
            folder = os.path.dirname(record["job_dir"] or "")
            kept = f" Its JOB_DIRs stay in {folder}" if folder and not purge else ""
            terminal.notice(f"{'Would remove' if check else 'Removed'} {record['name']}.{kept}")
    terminal.notice(disk.total(answer.disk, check))
    return EXIT_BY_ERROR[Unreachable] if answer.silences and invocation.name is None else 0
