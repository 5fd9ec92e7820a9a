"""What `list` shows, once or as a live table."""

import dataclasses
from collections.abc import Sequence

from ansible_collections.jobyard.core.plugins.module_utils._job.states import FINAL
from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from . import _gpus
from ._client import Answer, Client, Observer
from ._terminal import Terminal, console, job_table


def tables(answer: Answer) -> Sequence[RenderableType]:
    """All that `list` puts on stdout, with or without --watch."""
    shown: list[RenderableType] = [job_table(answer.records)] if answer.records else []
    return [*shown, "", _gpus.table(answer.gpus)] if answer.gpus else shown


def show(terminal: Terminal, answer: Answer) -> None:
    if not answer.records:
        terminal.notice("There are no jobs.")
    console().print(Group(*tables(answer)))


def watch(terminal: Terminal, client: Client) -> None:
    watcher = _Watcher(terminal)
    try:
        dataclasses.replace(client, observer=watcher).watch()
    finally:
        watcher.stop()


class _Watcher(Observer):
    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._console = console()
        self._live: Live | None = None
        self._printed: object = None

    def question(self, text: str, is_secret: bool) -> None:
        self.stop()

    def stop(self) -> None:
        """The last table stays on the screen."""
        self._terminal.stop_status()
        if self._live:
            self._live.stop()
            self._live = None

    def watched(self, answer: Answer) -> None:
        self._terminal.stop_status()
        if not self._console.is_interactive:
            self._print_if_changed(answer)
            return
        if not self._live:
            self._live = Live(console=self._console, auto_refresh=False)
            self._live.start()
        self._live.update(self._fitted(answer), refresh=True)

    def _print_if_changed(self, answer: Answer) -> None:
        """The time that a job has run is no change."""
        keys = ("key", "state", "message", "counts", "expected_start")
        seen = answer.silences, dict(answer.gpus), [[record.get(key) for key in keys] for record in answer.records]
        if seen != self._printed:
            self._printed = seen
            self._console.print(_picture(answer, 0), "")

    def _fitted(self, answer: Answer) -> RenderableType:
        """A live table cannot be scrolled, so the jobs that ended first make room for the others."""
        ended = [record for record in answer.records if record["state"] in FINAL]
        ended.sort(key=lambda record: record["ended_at"] or "")
        height = self._console.height - 1
        count = min(len(ended), max(0, len(answer.records) - height))
        while True:
            hidden = set(map(id, ended[:count]))
            shown = [record for record in answer.records if id(record) not in hidden]
            picture = _picture(dataclasses.replace(answer, records=shown), count)
            excess = 0 if count == len(ended) else len(self._console.render_lines(picture)) - height
            if excess <= 0:
                return picture
            count = min(len(ended), count + max(1, excess // 4))  # A row may take several lines.


def _picture(answer: Answer, hidden: int) -> RenderableType:
    lines = [Text(f"Warning: {silence}", "yellow") for silence in answer.silences]
    if hidden:
        lines.append(Text(f"Not shown for want of room: the {hidden} that ended first.", "dim"))
    elif not answer.records and not answer.silences:
        lines.append(Text("There are no jobs."))
    return Group(*lines, *tables(answer))
