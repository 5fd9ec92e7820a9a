import io

from ansible_collections.jobyard.core.plugins.module_utils._store.record import record_of
from ansible_collections.jobyard.core.plugins.module_utils._store.store import Run
from jobyard import _listing
from jobyard._client import Answer
from jobyard._terminal import Terminal
from rich.console import Console


def test_a_live_table_drops_the_jobs_that_ended_first_to_fit_the_screen(tmp_path, monkeypatch):
    bare = record_of(Run(tmp_path / "1")) | {"message": "", "state": "succeeded"}
    ended = [bare | {"name": f"old-{day}", "ended_at": f"2026-01-{day}T00:00:00Z"} for day in range(10, 30)]
    screen = Console(file=io.StringIO(), force_terminal=True, force_interactive=True, width=100, height=8)
    monkeypatch.setattr(_listing, "console", lambda: screen)
    watcher = _listing._Watcher(Terminal(as_json=False))
    watcher.watched(Answer([*ended, bare | {"name": "zebra", "state": "running"}], ["hpc is away."]))
    watcher.stop()
    shown = screen.file.getvalue()
    assert "hpc is away." in shown and "zebra" in shown and "the 17 that ended first" in shown
    assert [record["name"] for record in ended if record["name"] in shown] == ["old-27", "old-28", "old-29"]
